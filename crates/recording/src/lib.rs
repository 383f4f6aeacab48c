//! Records what an operator did, turns that into Plans, and judges them.
//!
//! The emulated toolkit reads its [`Settings`] from the environment and writes each device's
//! [`LogEvent`]s to a [`DeviceLog`]. Both ends come from one build, so the log is no released format.
//!
//! A [`Recording`] holds the logs of one run. [`lower`] makes two kinds of Plan of it, for the same
//! checker. One holds a single call, with its collective: it shows that the results are right, and
//! has a time. The other holds all that the ranks did, their hosts' copies and waits included, and
//! claims no result: it shows that the calls do not disturb each other.
//!
//! [`judge_operator`] is for a run of *our own caller*: the program from which `emulate` calls an
//! operator, and which logs each call that it makes. [`judge_program`] has to find the [`calls`]
//! and [`infer`] their collectives. Both first look for [`runtime_failures`]. Where data moves
//! [`untracked`] by any task, they prove no result and say so.
#![allow(rustdoc::private_intra_doc_links)]

mod acquiring;
mod aiv;
mod bounds;
mod caller_note;
mod calls;
mod carried_notifies;
mod case;
mod ccu;
mod collector;
mod declined;
mod device;
mod ending;
mod error;
pub mod event;
mod infer;
mod judgement;
mod judging;
mod log;
mod lower;
mod names;
mod one_sided;
mod operator;
mod program;
mod recording;
mod rules;
mod runtime_failures;
mod served;
mod settings;
mod stacks;
mod threads;
mod untracked;
mod vocabulary;

pub use aiv::OvertakenRead;
pub use case::Case;
pub use declined::Declined;
pub use ending::{Ending, Stop};
pub use error::JudgeError;
pub use event::{LogEvent, bit_names, each_bit};
pub use infer::Hints;
pub use judgement::{JudgedCall, Judgement};
pub use log::{DeviceLog, read_events};
pub use lower::with_closing_barrier;
pub use operator::judge_operator;
pub use program::judge_program;
pub use recording::{Recording, Survey, survey};
pub use served::LoggedCollective;
pub use settings::{Cann, Settings, SettingsError, Sharing};
pub use stacks::DebugInfo;
