//! A replay of bundles that arrive in chunks. There is a report only if they verify.

use super::Replay;
use super::report::ReplayReport;
use crate::audit::{ChainsInOrder, Part, ReadsSources};
use crate::error::{Error, ErrorCode, Result};

pub struct BundleReplay {
    chains: ChainsInOrder,
    bundles: usize,
    /// The replay, or the first error that an event caused.
    replay: Result<Replay>,
}

fn add(replay: &mut Result<Replay>, part: Part) {
    let Ok(running) = replay.as_mut() else { return };
    if let Err(error) = running.add_part(part) {
        *replay = Err(error);
    }
}

impl BundleReplay {
    pub fn new(replay: Replay, bundles: usize, expected_key: Option<String>) -> Result<Self> {
        if bundles == 0 {
            let message = "there is no bundle to replay";
            return Err(Error::new(ErrorCode::InvalidArgument, message));
        }
        Ok(Self {
            chains: ChainsInOrder::new(expected_key),
            bundles,
            replay: Ok(replay),
        })
    }

    pub fn finish(self) -> Result<ReplayReport> {
        let plain_bundles = self.chains.plain_bundles;
        self.chains.finish().map_err(|(place, failure)| {
            let which = match self.bundles {
                1 => "the bundle".into(),
                all => format!("bundle {} of {all}", place + 1),
            };
            let message = format!("{which} does not verify: {}", failure.reason);
            Error::new(ErrorCode::InvalidArgument, message)
        })?;
        Ok(self.replay?.into_report().with_plain_bundles(plain_bundles))
    }
}

impl ReadsSources for BundleReplay {
    fn wants(&self) -> Option<usize> {
        self.chains.place().filter(|place| *place < self.bundles)
    }

    fn push(&mut self, chunk: &[u8]) -> bool {
        self.chains
            .push(chunk, &mut |part| add(&mut self.replay, part))
    }

    fn end(&mut self) {
        self.chains.end(&mut |part| add(&mut self.replay, part));
    }

    fn events(&self) -> u64 {
        self.chains.events()
    }
}
