//! The host of one gate's process, which can be killed at any wait.

use std::cell::Cell;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;

use governed_tools::error::Result;
use governed_tools::host::{Host, LocalFuture, Millis, Notifier, Timer, Url};

use crate::world::World;

pub struct Process {
    world: Rc<World>,
    pub is_alive: Rc<Cell<bool>>,
}

impl Process {
    pub fn new(world: &Rc<World>) -> Rc<Self> {
        Rc::new(Self {
            world: world.clone(),
            is_alive: Rc::new(true.into()),
        })
    }

    /// The same work, which stands still for ever once the process is killed.
    pub fn mortal<T: 'static>(&self, mut work: LocalFuture<'static, T>) -> LocalFuture<'static, T> {
        let is_alive = self.is_alive.clone();
        Box::pin(poll_fn(move |context| {
            if is_alive.get() {
                work.as_mut().poll(context)
            } else {
                Poll::Pending
            }
        }))
    }
}

impl Host for Process {
    fn spawn(&self, task: LocalFuture<'static, ()>) {
        self.world.spawn(self.mortal(task));
    }

    fn now(&self) -> Millis {
        self.world.now()
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        self.world.fill_random(bytes)
    }

    fn sleep(&self, ms: u32, timer: Timer) -> LocalFuture<'static, ()> {
        self.world.sleep(ms, timer)
    }

    fn next_turn(&self) -> LocalFuture<'static, ()> {
        self.world.next_turn()
    }

    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>) {
        self.world.oneshot()
    }

    fn parse_url(&self, text: &str) -> Option<Url> {
        self.world.parse_url(text)
    }

    fn warn(&self, _: &str) {}
}
