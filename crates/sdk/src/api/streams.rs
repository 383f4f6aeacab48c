//! ACL: streams, events and notifies.

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hcclang_recording::event::{self, Task};
use parking_lot::Mutex;

use crate::abi::{Address, Handle};
use crate::call::{self, Code, Outcome, Status, ensure, host_call, refuse};
use crate::device::tasks::{Action, Flag, Job, Notify, Until};
use crate::device::{Device, Queue, Series, seconds};
use crate::pointers::Out;
use crate::process::{Object, Process};

#[derive(Clone)]
pub(super) struct Stream {
    pub device: Arc<Device>,
    pub queue: Arc<Queue>,
}

impl Object for Stream {
    const KIND: &str = "a stream";
}

impl Stream {
    /// A null handle is the default stream of the thread's device.
    pub fn find(process: &'static Process, handle: Handle) -> Outcome<Self> {
        if handle != 0 {
            let stream = process.find::<Self>(handle)?;
            call::concerns(stream.device.id);
            return Ok((*stream).clone());
        }
        let device = process.current()?;
        let queue = device.streams.lock().entry(0).or_insert_with(|| device.new_stream()).clone();
        Ok(Self { device, queue })
    }

    /// A stream that must be of this device.
    pub fn on(device: &Device, handle: Handle) -> Outcome<Arc<Queue>> {
        let Self { device: owner, queue } = Self::find(device.process, handle)?;
        call::concerns(device.id);
        ensure!(owner.id == device.id, Parameter, "the stream is of device {}", owner.id);
        Ok(queue)
    }
}

/// A time-out, of which -1 means none.
pub(super) fn milliseconds(timeout: i32) -> Outcome<Duration> {
    ensure!(timeout >= -1, Parameter, "the time-out is {timeout} ms");
    Ok(u64::try_from(timeout).map_or(Duration::MAX, Duration::from_millis))
}

fn create_stream(process: &'static Process, stream: Out<Handle>) -> Outcome {
    stream.require()?;
    let device = process.current()?;
    let queue = device.new_stream();
    let handle =
        process.register(Arc::new(Stream { device: device.clone(), queue: queue.clone() }));
    device.streams.lock().insert(handle, queue);
    stream.set(handle)
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateStream(stream: Out<Handle>) -> Status {
    host_call("aclrtCreateStream", |process| create_stream(process, stream))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateStreamWithConfig(
    stream: Out<Handle>,
    _priority: u32,
    _flag: u32,
) -> Status {
    host_call("aclrtCreateStreamWithConfig", |process| create_stream(process, stream))
}

fn remove_stream(process: &Process, handle: Handle) -> Outcome<Arc<Stream>> {
    let stream = process.take::<Stream>(handle)?;
    stream.device.streams.lock().remove(&handle);
    Ok(stream)
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyStream(stream: Handle) -> Status {
    host_call("aclrtDestroyStream", |process| {
        let Stream { device, queue } = &*remove_stream(process, stream)?;
        // A failure was reported when it happened, and is no reason to keep the stream.
        let _ = device.synchronize(Some(queue), Duration::MAX);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyStreamForce(stream: Handle) -> Status {
    host_call("aclrtDestroyStreamForce", |process| remove_stream(process, stream).map(drop))
}

fn synchronize(process: &'static Process, stream: Handle, timeout: i32) -> Outcome {
    let Stream { device, queue } = Stream::find(process, stream)?;
    device.synchronize(Some(&queue), milliseconds(timeout)?)
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSynchronizeStream(stream: Handle) -> Status {
    host_call("aclrtSynchronizeStream", |process| synchronize(process, stream, -1))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSynchronizeStreamWithTimeout(stream: Handle, timeout: i32) -> Status {
    host_call("aclrtSynchronizeStreamWithTimeout", |process| synchronize(process, stream, timeout))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtStreamQuery(stream: Handle, not_ready: Out<u32>) -> Status {
    host_call("aclrtStreamQuery", |process| {
        let Stream { device, queue } = Stream::find(process, stream)?;
        let ready = queue.has_reached(queue.ticket());
        not_ready.set((!ready).into())?;
        // A program that has seen the stream empty has waited for it.
        if ready { device.synchronize(Some(&queue), Duration::MAX) } else { device.health() }
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtStreamGetId(stream: Handle, id: Out<u32>) -> Status {
    host_call("aclrtStreamGetId", |process| id.set(Stream::find(process, stream)?.queue.id))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSetStreamFailureMode(stream: Handle, mode: u64) -> Status {
    host_call("aclrtSetStreamFailureMode", |process| {
        ensure!(mode <= 1, Parameter, "{mode} is no failure mode");
        Stream::find(process, stream).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtLaunchHostFunc(
    stream: Handle,
    function: Option<extern "C" fn(Address)>,
    argument: Address,
) -> Status {
    host_call("aclrtLaunchHostFunc", |process| {
        let Stream { device, queue } = Stream::find(process, stream)?;
        let Some(function) = function else {
            return refuse!(Code::Pointer, "the function is null");
        };
        let body = move || {
            function(argument);
            Ok(())
        };
        device.enqueue(&queue, Job::new("a host function".to_owned(), Duration::MAX, body), None);
        Ok(())
    })
}

/// A point in a stream, and when the stream got there.
struct Mark {
    id: u32,
    stream: Stream,
    reached: OnceLock<Instant>,
}

/// An event stands for its latest record.
struct Event(Mutex<Option<Arc<Mark>>>);

impl Object for Event {
    const KIND: &str = "an event";
}

fn mark(process: &Process, event: Handle) -> Outcome<Option<Arc<Mark>>> {
    Ok(process.find::<Event>(event)?.0.lock().clone())
}

fn create_event(process: &'static Process, event: Out<Handle>) -> Outcome {
    event.require()?;
    process.current()?;
    event.set(process.register(Arc::new(Event(Mutex::default()))))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateEvent(event: Out<Handle>) -> Status {
    host_call("aclrtCreateEvent", |process| create_event(process, event))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateEventWithFlag(event: Out<Handle>, _flag: u32) -> Status {
    host_call("aclrtCreateEventWithFlag", |process| create_event(process, event))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateEventExWithFlag(event: Out<Handle>, _flag: u32) -> Status {
    host_call("aclrtCreateEventExWithFlag", |process| create_event(process, event))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyEvent(event: Handle) -> Status {
    host_call("aclrtDestroyEvent", |process| process.take::<Event>(event).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtRecordEvent(event: Handle, stream: Handle) -> Status {
    host_call("aclrtRecordEvent", |process| {
        let (event, stream) = (process.find::<Event>(event)?, Stream::find(process, stream)?);
        let id = stream.device.next(Series::Events);
        let mark = Arc::new(Mark { id, stream: stream.clone(), reached: OnceLock::new() });
        *event.0.lock() = Some(mark.clone());
        let reach = Action(move || _ = mark.reached.set(Instant::now()));
        stream.device.enqueue(&stream.queue, reach, Some(Task::Record(event::Flag::Moment(id))));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtResetEvent(event: Handle, stream: Handle) -> Status {
    host_call("aclrtResetEvent", |process| {
        Stream::find(process, stream)?;
        *process.find::<Event>(event)?.0.lock() = None;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtStreamWaitEvent(stream: Handle, event: Handle) -> Status {
    host_call("aclrtStreamWaitEvent", |process| {
        let Stream { device, queue } = Stream::find(process, stream)?;
        let Some(mark) = mark(process, event)? else { return Ok(()) };
        let owner = mark.stream.device.id;
        ensure!(owner == device.id, Parameter, "the event was recorded on device {owner}");
        let (id, what) = (mark.id, format!("an event of {}", mark.stream.queue.name));
        let wait = Until { holds: move || mark.reached.get().is_some(), what, peer: None };
        device.enqueue(&queue, wait, Some(Task::Wait(event::Flag::Moment(id))));
        Ok(())
    })
}

fn await_event(process: &Process, event: Handle, timeout: i32) -> Outcome {
    let (limit, mark) = (milliseconds(timeout)?, mark(process, event)?);
    let Some(Mark { id, stream, reached }) = mark.as_deref() else { return Ok(()) };
    stream.device.wait(limit, Code::EventLate, || reached.get().is_some())?;
    stream.device.journal.write_here(|site| event::Event::Reached { moment: *id, site });
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSynchronizeEvent(event: Handle) -> Status {
    host_call("aclrtSynchronizeEvent", |process| await_event(process, event, -1))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtSynchronizeEventWithTimeout(event: Handle, timeout: i32) -> Status {
    host_call("aclrtSynchronizeEventWithTimeout", |process| await_event(process, event, timeout))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtQueryEventStatus(event: Handle, complete: Out<u32>) -> Status {
    host_call("aclrtQueryEventStatus", |process| {
        let pending = mark(process, event)?.filter(|mark| mark.reached.get().is_none());
        complete.set(pending.is_none().into())?;
        pending.map_or_else(|| await_event(process, event, -1), |mark| mark.stream.device.health())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtEventElapsedTime(ms: Out<f32>, start: Handle, end: Handle) -> Status {
    host_call("aclrtEventElapsedTime", |process| {
        let time = |event| mark(process, event).map(|mark| mark?.reached.get().copied());
        let (Some(start), Some(end)) = (time(start)?, time(end)?) else {
            return refuse!(Code::Parameter, "both events must be recorded, and reached");
        };
        ms.set(end.duration_since(start).as_secs_f32() * 1000.0)
    })
}

impl Object for Notify {
    const KIND: &str = "a notify";
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateNotify(handle: Out<Handle>, _flag: u64) -> Status {
    host_call("aclrtCreateNotify", |process| {
        handle.require()?;
        let device = process.current()?;
        let (id, set) = (device.next(Series::Events), AtomicBool::new(false));
        let notify = Arc::new(Notify { device: device.clone(), id, set });
        device.notifies.lock().insert(id, notify.clone());
        handle.set(process.register(notify))
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyNotify(notify: Handle) -> Status {
    host_call("aclrtDestroyNotify", |process| {
        let notify = process.take::<Notify>(notify)?;
        notify.device.notifies.lock().remove(&notify.id);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetNotifyId(notify: Handle, id: Out<u32>) -> Status {
    host_call("aclrtGetNotifyId", |process| id.set(process.find::<Notify>(notify)?.id))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtRecordNotify(notify: Handle, stream: Handle) -> Status {
    host_call("aclrtRecordNotify", |process| {
        let notify = process.find::<Notify>(notify)?;
        Flag::Notify(notify.clone()).record(&notify.device, &Stream::on(&notify.device, stream)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtWaitAndResetNotify(notify: Handle, stream: Handle, timeout: u32) -> Status {
    host_call("aclrtWaitAndResetNotify", |process| {
        let notify = process.find::<Notify>(notify)?;
        let queue = Stream::on(&notify.device, stream)?;
        Flag::Notify(notify.clone()).wait(&notify.device, &queue, seconds(timeout));
        Ok(())
    })
}
