//! Tells people and monitoring systems what happened. A target that fails costs a warning, and
//! nothing else.

mod http;
mod mail;
mod message;
pub mod metrics;

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

pub use message::{FailedCheck, Notification, Text};

use crate::config::targets::{Channel, Target};
use crate::error::Remark;

const MAX_TRIES: usize = 5;
/// For all of an operation's messages to one target, since the command waits for them.
const MAX_PAUSES: Duration = Duration::from_secs(60);

type RemarkHandler = Arc<dyn Fn(Remark) + Send + Sync>;

/// One operation's messages. Each target gets its own in order, while the work goes on. Dropping it
/// waits for them.
pub struct Outbox {
    deliveries: Vec<(Arc<Target>, Option<DeliveryThread>)>,
    remark: RemarkHandler,
}

struct DeliveryThread {
    messages: Sender<Notification>,
    thread: JoinHandle<()>,
}

/// Why a message was not delivered.
struct DeliveryFailure {
    cause: String,
    /// How long the target wants to be left alone.
    retry_after: Option<Duration>,
}

/// Delivers one target's messages, at the pace that it asks for.
struct PacedSender {
    target: Arc<Target>,
    not_before: Instant,
    /// What is left of `MAX_PAUSES`.
    pauses_left: Duration,
}

impl From<String> for DeliveryFailure {
    fn from(cause: String) -> Self {
        Self {
            cause,
            retry_after: None,
        }
    }
}

impl Outbox {
    pub fn new(targets: &[Arc<Target>], remark: impl Fn(Remark) + Send + Sync + 'static) -> Self {
        Self {
            deliveries: targets
                .iter()
                .map(|target| (target.clone(), None))
                .collect(),
            remark: Arc::new(remark),
        }
    }

    pub fn post(&mut self, message: &Notification) {
        for (target, delivery) in self
            .deliveries
            .iter_mut()
            .filter(|(target, _)| target.topics.contains(&message.topic))
        {
            let Some(message) = message.for_target(target) else {
                continue;
            };
            if let Channel::Console = target.channel {
                (self.remark)(Remark::Notice(message.text()));
                continue;
            }
            let delivery = delivery.get_or_insert_with(|| {
                DeliveryThread::start(Arc::clone(target), self.remark.clone())
            });
            _ = delivery.messages.send(message);
        }
    }
}

impl Drop for Outbox {
    fn drop(&mut self) {
        for DeliveryThread { messages, thread } in self
            .deliveries
            .drain(..)
            .filter_map(|(_, delivery)| delivery)
        {
            drop(messages);
            _ = thread.join();
        }
    }
}

impl DeliveryThread {
    fn start(target: Arc<Target>, remark: RemarkHandler) -> Self {
        let (messages, inbox) = channel::<Notification>();
        let thread = std::thread::spawn(move || {
            let mut has_failed = false;
            let mut sender = PacedSender {
                target: target.clone(),
                not_before: Instant::now(),
                pauses_left: MAX_PAUSES,
            };
            for message in inbox {
                // Each try may take the whole time-out, which after a failure only bad news is
                // worth.
                let topic = message.topic;
                if (!has_failed || topic.is_failure())
                    && let Err(cause) = sender.deliver(&message)
                {
                    has_failed = true;
                    remark(Remark::Warning(format!(
                        "{} was not told of {}: {cause}",
                        target.label,
                        topic.name()
                    )));
                }
            }
        });
        Self { messages, thread }
    }
}

impl PacedSender {
    fn deliver(&mut self, message: &Notification) -> Result<(), String> {
        let mut tries = 0;
        loop {
            let pause = self.not_before.saturating_duration_since(Instant::now());
            let too_long = || {
                format!(
                    "it asks to be left alone for {} seconds",
                    pause.as_secs_f64().ceil()
                )
            };
            self.pauses_left = self.pauses_left.checked_sub(pause).ok_or_else(too_long)?;
            std::thread::sleep(pause);
            let Err(DeliveryFailure { cause, retry_after }) = self.target.send(message.clone())
            else {
                return Ok(());
            };
            self.not_before = Instant::now() + retry_after.unwrap_or_default();
            tries += 1;
            if retry_after.is_none() || tries == MAX_TRIES {
                return Err(cause);
            }
        }
    }
}

impl Target {
    fn send(self: &Arc<Self>, message: Notification) -> Result<(), DeliveryFailure> {
        let target = self.clone();
        let (done, wait) = channel();
        // A socket's time-out holds for each read, so a server that drips its answer is left behind
        // on this thread.
        std::thread::spawn(move || {
            let timeout = target.timeout.saturating_mul(2);
            done.send(match &target.channel {
                Channel::Console => Ok(()),
                Channel::Http(http) => http.send(&message, timeout),
                Channel::Mail(mail) => mail.send(&message, timeout).map_err(DeliveryFailure::from),
            })
        });
        wait.recv_timeout(self.timeout)
            .unwrap_or_else(|_| Err(format!("no answer within {:?}", self.timeout).into()))
    }
}
