//! A coding agent's hook. Its second half is a short-lived process, which may be killed, on a disk that may be full.

use std::rc::Rc;

use governed_tools::govern::{Outcome, Ticket};
use governed_tools::host::{Host, Timer};
use governed_tools::hosts::hook::{AllowedCall, keep_outcome, note_allowed, tag_of_input};
use governed_tools::hosts::kept::{Folder, Shelf};

use crate::agents::client;
use crate::folder::MemoryFolder;
use crate::process::Process;
use crate::site::Site;
use crate::world::{MINUTE, World};

/// How long a hook spends on what earlier ones have left.
const DELIVERY_MS: u32 = 2_000;

pub struct Hook {
    world: Rc<World>,
    site: Rc<Site>,
    folder: Rc<MemoryFolder>,
}

impl Hook {
    pub fn new(world: &Rc<World>, site: &Rc<Site>) -> Rc<Self> {
        Rc::new(Self {
            world: world.clone(),
            site: site.clone(),
            folder: Rc::default(),
        })
    }

    fn shelf(&self) -> Shelf {
        Shelf::new(self.world.clone(), self.folder.clone())
    }

    /// Takes an allowed call to its end. It does not wait for the record to reach a gate.
    pub async fn run(&self, session_id: &str, ticket: Ticket, input: &str, outcome: Outcome) {
        let world = &self.world;
        let check_id = ticket.into_check_id();
        let call_ref = format!("toolu-{check_id}");
        let call = AllowedCall {
            session_id: session_id.into(),
            check_id,
            input_tag: tag_of_input("secret", &call_ref, input),
            keep: Default::default(),
        };
        note_allowed(&self.shelf(), &call_ref, &call);
        world.pause(5_000).await;

        let shelf = self.shelf();
        self.folder.is_full.set(world.fails());
        let held = keep_outcome(&shelf, "secret", &call_ref, input, outcome)
            .expect("the first half left a note");
        self.folder.is_full.set(false);
        let client = client(world, &self.site, "runner");
        let process = Process::new(world);
        process.spawn(Box::pin(async move {
            if held.send(&*client).await.is_ok() {
                shelf.deliver(&client, &*client, DELIVERY_MS).await;
            }
        }));
        if world.fails() {
            world.pause(100).await;
            process.is_alive.set(false);
        }
    }

    /// Does what later hooks would, once the faults have ended.
    pub async fn deliver_records(&self) {
        let client = client(&self.world, &self.site, "runner");
        // A record that was refused waits for an hour.
        for _ in 0..8 {
            self.shelf().deliver(&client, &*client, 60_000).await;
            if self.folder.names().unwrap().is_empty() {
                return;
            }
            self.world.sleep(15 * MINUTE as u32, Timer::Needed).await;
        }
        panic!("kept records are left after the network has healed");
    }
}
