//! The host: a fake clock, seeded randomness, and an executor that jumps to the next timer.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use governed_tools::error::Result;
use governed_tools::host::{Host, LocalFuture, Millis, Notifier, Timer, Url};

/// Noon, so that no daily budget starts again during a run.
const START: Millis = 1_894_795_200_000;

struct Shared {
    now: Cell<Millis>,
    next_timer: Cell<Millis>,
    stirred: Cell<bool>,
}

pub struct World {
    shared: Rc<Shared>,
    random: Cell<u64>,
    tasks: RefCell<Vec<LocalFuture<'static, ()>>>,
    /// How often, in a hundred, each thing that can fail does.
    pub fault_rate: Cell<u64>,
}

impl World {
    pub fn new(seed: u64) -> Rc<Self> {
        let shared = Shared { now: START.into(), next_timer: Millis::MAX.into(), stirred: false.into() };
        Rc::new(Self {
            shared: shared.into(),
            random: seed.into(),
            tasks: RefCell::default(),
            fault_rate: 0.into(),
        })
    }

    /// SplitMix64.
    pub fn below(&self, bound: u64) -> u64 {
        self.random.set(self.random.get().wrapping_add(0x9E37_79B9_7F4A_7C15));
        let mixed = (self.random.get() ^ self.random.get() >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ mixed >> 31) % bound
    }

    pub fn fails(&self) -> bool {
        self.below(100) < self.fault_rate.get()
    }

    pub async fn pause(&self, below_ms: u64) {
        self.sleep(self.below(below_ms) as u32, Timer::Needed).await;
    }

    /// Starts `work` as a task, and gives a future of its end.
    pub fn start<T: 'static>(&self, work: impl Future<Output = T> + 'static) -> LocalFuture<'static, T> {
        let result = Rc::new(Cell::new(None));
        let ((finish, finished), slot) = (self.oneshot(), result.clone());
        self.spawn(Box::pin(async move {
            slot.set(Some(work.await));
            finish();
        }));
        Box::pin(async move {
            finished.await;
            result.take().unwrap()
        })
    }

    pub fn run<T>(&self, main: impl Future<Output = T>) -> T {
        let (mut main, mut context) = (std::pin::pin!(main), Context::from_waker(Waker::noop()));
        loop {
            self.shared.next_timer.set(Millis::MAX);
            if let Poll::Ready(result) = main.as_mut().poll(&mut context) {
                return result;
            }
            let mut tasks = self.tasks.take();
            tasks.retain_mut(|task| task.as_mut().poll(&mut context).is_pending());
            tasks.append(&mut self.tasks.borrow_mut());
            self.tasks.replace(tasks);
            if !self.shared.stirred.take() {
                assert!(self.shared.next_timer.get() < START + 11 * 3_600_000, "the run hangs");
                self.shared.now.set(self.shared.next_timer.get());
            }
        }
    }

    pub fn end(&self) {
        self.tasks.take();
    }
}

impl Host for World {
    fn now(&self) -> Millis {
        self.shared.now.get()
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.fill_with(|| self.below(256) as u8);
        Ok(())
    }

    fn sleep(&self, ms: u32, _: Timer) -> LocalFuture<'static, ()> {
        let (shared, due) = (self.shared.clone(), self.now() + Millis::from(ms));
        Box::pin(poll_fn(move |_| {
            if shared.now.get() >= due {
                return Poll::Ready(());
            }
            shared.next_timer.set(shared.next_timer.get().min(due));
            Poll::Pending
        }))
    }

    fn next_turn(&self) -> LocalFuture<'static, ()> {
        let (shared, mut has_yielded) = (self.shared.clone(), false);
        Box::pin(poll_fn(move |_| {
            shared.stirred.set(true);
            if std::mem::replace(&mut has_yielded, true) { Poll::Ready(()) } else { Poll::Pending }
        }))
    }

    fn spawn(&self, task: LocalFuture<'static, ()>) {
        self.tasks.borrow_mut().push(task);
        self.shared.stirred.set(true);
    }

    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>) {
        let (shared, done) = (self.shared.clone(), Rc::new(Cell::new(false)));
        let seen = done.clone();
        let notify = move || {
            done.set(true);
            shared.stirred.set(true);
        };
        (
            Box::new(notify),
            Box::pin(poll_fn(move |_| if seen.get() { Poll::Ready(()) } else { Poll::Pending })),
        )
    }

    fn parse_url(&self, text: &str) -> Option<Url> {
        text.split_once("://").map(|(scheme, _)| Url { scheme: scheme.into(), has_credentials: false })
    }

    fn warn(&self, _: &str) {}
}
