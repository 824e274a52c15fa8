//! Runs measurements: collects their requests, and exchanges Bins until each has its answer.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Wake, Waker};

use crate::Link;
use crate::dispatch::Dispatch;
use rimm_error::Error;
use rimm_measure::Inbox;

pub struct Engine {
    pub link: Link,
    pub dispatch: Dispatch,
    pub inbox: Inbox,
    /// Once set, every request fails at once with this.
    pub broken: Option<Error>,
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Engine {
    /// Polls `future` until it is done, or can go no further without a Bin.
    ///
    /// Programs wait for nothing but their requests, so no executor needs to know of them.
    pub fn advance<F: Future>(&mut self, mut future: Pin<&mut F>) -> Option<F::Output> {
        let woken = Arc::new(Flag(AtomicBool::new(true)));
        let waker = Waker::from(woken.clone());
        while woken.0.swap(false, Ordering::Relaxed) {
            let polled = future.as_mut().poll(&mut Context::from_waker(&waker));
            let submissions =
                std::mem::take(&mut *self.inbox.lock().expect("nothing panics under this lock"));
            submissions.into_iter().for_each(|submission| self.dispatch.accept(submission));
            if let Some(error) = &self.broken {
                self.dispatch.fail_all(&error.cause);
            }
            if let Poll::Ready(output) = polled {
                return Some(output);
            }
        }
        None
    }

    /// Sends one Bin, which is empty if no work waits.
    pub async fn exchange(&mut self) {
        if self.broken.is_none() {
            match self.link.run(&self.dispatch.fill()).await {
                Ok(result) => {
                    self.dispatch.charge(self.link.detour);
                    self.dispatch.absorb(result);
                }
                Err(error) => self.broken = Some(error),
            }
        }
    }

    pub async fn complete<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            if let Some(output) = self.advance(future.as_mut()) {
                return output;
            }
            self.exchange().await;
        }
    }
}
