//! The host: a fake clock, seeded randomness, and an executor that jumps to the next timer.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::rc::Rc;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};

use governed_tools::error::Result;
use governed_tools::host::{Host, LocalFuture, Millis, Notifier, Timer, Url};

type Task = (LocalFuture<'static, ()>, Waker);

pub const MINUTE: Millis = 60_000;
/// Noon, so that no daily budget starts again during a run.
const START: Millis = 1_894_795_200_000;
const LONGEST_RUN_MS: Millis = 11 * 60 * MINUTE;
/// Stands for the future that `run` was given.
const MAIN: usize = usize::MAX;

type ReadyTasks = Arc<Mutex<VecDeque<usize>>>;

struct TaskWaker(usize, ReadyTasks);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push_back(self.0);
    }
}

struct Clock {
    now: Cell<Millis>,
    /// By when each is due, and then by its number.
    timers: RefCell<BTreeMap<(Millis, u64), Waker>>,
}

pub struct World {
    clock: Rc<Clock>,
    timers_made: Cell<u64>,
    random: Cell<u64>,
    tasks: RefCell<Vec<Option<Task>>>,
    ready: ReadyTasks,
    /// How often, in a hundred, each thing that can fail does.
    pub fault_rate: Cell<u64>,
}

impl World {
    pub fn new(seed: u64) -> Rc<Self> {
        Rc::new(Self {
            clock: Clock {
                now: START.into(),
                timers: RefCell::default(),
            }
            .into(),
            timers_made: 0.into(),
            random: seed.into(),
            tasks: RefCell::default(),
            ready: Arc::default(),
            fault_rate: 0.into(),
        })
    }

    /// SplitMix64.
    pub fn below(&self, bound: u64) -> u64 {
        self.random
            .set(self.random.get().wrapping_add(0x9E37_79B9_7F4A_7C15));
        let mixed =
            (self.random.get() ^ self.random.get() >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        (mixed ^ mixed >> 31) % bound
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    pub fn fails(&self) -> bool {
        self.below(100) < self.fault_rate.get()
    }

    pub async fn pause(&self, below_ms: u64) {
        self.sleep(self.below(below_ms) as u32, Timer::Needed).await;
    }

    /// Starts `work` as a task, and gives a future of its end.
    pub fn start<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
    ) -> LocalFuture<'static, T> {
        let result = Rc::new(Cell::new(None));
        let (finish, finished) = self.oneshot();
        let slot = result.clone();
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
        let mut main = std::pin::pin!(main);
        let main_waker = self.waker(MAIN);
        main_waker.wake_by_ref();
        loop {
            let next = self.ready.lock().unwrap().pop_front();
            match next {
                Some(MAIN) => {
                    if let Poll::Ready(result) =
                        main.as_mut().poll(&mut Context::from_waker(&main_waker))
                    {
                        return result;
                    }
                }
                Some(number) => self.poll_task(number),
                None => {
                    let ((due, _), waker) = self
                        .clock
                        .timers
                        .borrow_mut()
                        .pop_first()
                        .expect("the run hangs");
                    assert!(due < START + LONGEST_RUN_MS, "the run never ends");
                    self.clock.now.set(due);
                    waker.wake();
                }
            }
        }
    }

    fn waker(&self, task: usize) -> Waker {
        Arc::new(TaskWaker(task, self.ready.clone())).into()
    }

    fn poll_task(&self, number: usize) {
        let Some((mut task, waker)) = self.tasks.borrow_mut()[number].take() else {
            return;
        };
        if task
            .as_mut()
            .poll(&mut Context::from_waker(&waker))
            .is_pending()
        {
            self.tasks.borrow_mut()[number] = Some((task, waker));
        }
    }

    pub fn end(&self) {
        self.tasks.take();
    }
}

impl Host for World {
    fn now(&self) -> Millis {
        self.clock.now.get()
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.fill_with(|| self.below(256) as u8);
        Ok(())
    }

    fn sleep(&self, ms: u32, _: Timer) -> LocalFuture<'static, ()> {
        let clock = self.clock.clone();
        let due = self.now() + Millis::from(ms);
        let number = self.timers_made.replace(self.timers_made.get() + 1);
        Box::pin(poll_fn(move |context| {
            if clock.now.get() >= due {
                return Poll::Ready(());
            }
            clock
                .timers
                .borrow_mut()
                .insert((due, number), context.waker().clone());
            Poll::Pending
        }))
    }

    fn next_turn(&self) -> LocalFuture<'static, ()> {
        self.start(async {})
    }

    fn spawn(&self, task: LocalFuture<'static, ()>) {
        let waker = self.waker(self.tasks.borrow().len());
        waker.wake_by_ref();
        self.tasks.borrow_mut().push(Some((task, waker)));
    }

    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>) {
        let shared = Rc::new((Cell::new(false), Cell::new(None::<Waker>)));
        let seen = shared.clone();
        let notify = move || {
            shared.0.set(true);
            shared.1.take().into_iter().for_each(Waker::wake);
        };
        let notified = poll_fn(move |context| {
            seen.1.set(Some(context.waker().clone()));
            if seen.0.get() {
                Poll::Ready(())
            } else {
                Poll::Pending
            }
        });
        (Box::new(notify), Box::pin(notified))
    }

    fn parse_url(&self, text: &str) -> Option<Url> {
        text.split_once("://").map(|(scheme, _)| Url {
            scheme: scheme.into(),
            has_credentials: false,
        })
    }

    fn warn(&self, _: &str) {}
}
