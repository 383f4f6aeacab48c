//! Strict mode breaks the programs that the hardware may break, and no others.

use std::time::{Duration, Instant};

use hcclang_runtime::one_sided::{ChannelDesc, Config, Hcomm, Mode, Order, Protocol};

use crate::{ChannelEnd, Result, both_modes, end, job, pair, pair_of, soak};

const DATA: usize = 64;
const FLAG: usize = 1024;
const OTHER: usize = 2048;
const SILENT: Config = Config { cqe: false, ..Config::DEFAULT };

fn seeds() -> impl Iterator<Item = Mode> {
    (0..3 * soak()).map(Mode::strict)
}

fn write(end: &ChannelEnd, config: Config) -> Result {
    end.buffer.write(DATA, &[7_u8; 256])?;
    end.channel.with(config).write_nbi(end.remote.at(DATA), end.buffer.at(DATA), 256)
}

fn flag(end: &ChannelEnd, config: Config) -> Result {
    end.channel.with(config).write_value_nbi(end.remote.at(FLAG), 1_u64)
}

fn has_arrived(end: &ChannelEnd) -> Result<bool> {
    Ok(end.buffer.read::<u8>(DATA, 256)? == [7; 256])
}

fn after_flag(end: &ChannelEnd) -> Result<bool> {
    end.channel.wait_until(end.buffer.at(FLAG), |flag: u64| flag == 1)?;
    has_arrived(end)
}

/// Whether the data is there at a barrier that follows `sender`.
fn at_barrier(mode: Mode, sender: impl Fn(&ChannelEnd) -> Result + Sync) -> bool {
    let sender = |end: &ChannelEnd| sender(end).and_then(|()| end.hcomm.barrier());
    pair(mode, sender, |end| end.hcomm.barrier().and_then(|()| has_arrived(end)))
}

#[test]
fn a_write_arrives_only_by_its_drain() {
    assert!(at_barrier(Mode::Plain, |end| write(end, Config::DEFAULT)));
    for mode in seeds() {
        assert!(!at_barrier(mode, |end| write(end, Config::DEFAULT)));
        assert!(at_barrier(mode, |end| write(end, Config::DEFAULT)
            .and(end.channel.drain())
            .map(drop)));
    }
}

#[test]
fn a_drain_covers_a_silent_request_only_through_an_ordered_completion() {
    let unordered = Config { ordered_completion: false, ..Config::DEFAULT };
    for (last, count, arrives) in
        [(SILENT, 0, false), (unordered, 1, false), (Config::DEFAULT, 1, true)]
    {
        let sender = |end: &ChannelEnd| {
            write(end, SILENT).and(flag(end, last))?;
            assert_eq!(end.channel.drain()?, count);
            Ok(())
        };
        assert_eq!(at_barrier(Mode::strict(1), sender), arrives, "{last:?}");
    }
}

#[test]
fn a_drain_covers_a_silent_request_after_the_reporting_one_has_landed() {
    let sender = |end: &ChannelEnd| {
        write(end, SILENT).and(flag(end, Config::DEFAULT))?;
        end.hcomm.barrier().and(end.channel.drain()).and(end.hcomm.barrier())
    };
    let receiver = |end: &ChannelEnd| {
        let early = after_flag(end)?;
        Ok([early, end.hcomm.barrier().and(end.hcomm.barrier()).and(has_arrived(end))?])
    };
    assert_eq!(pair(Mode::strict(1), sender, receiver), [false, true]);
}

#[test]
fn a_deferred_write_waits_for_a_commit_in_either_mode() {
    for mode in both_modes() {
        let defer = |end: &ChannelEnd| {
            end.buffer.write(DATA, &[7_u8; 256])?;
            end.channel.deferred().write_nbi(end.remote.at(DATA), end.buffer.at(DATA), 256)?;
            assert_eq!(end.channel.drain().unwrap_err().status(), 0xFF);
            Ok(())
        };
        assert!(!at_barrier(mode, defer));
        let drain = |end: &ChannelEnd| end.channel.drain().map(drop);
        assert!(at_barrier(mode, |end| defer(end).and(end.channel.commit()).and(drain(end))));
        assert!(at_barrier(mode, |end| defer(end).and(flag(end, Config::DEFAULT)).and(drain(end))));
    }
}

#[test]
fn a_source_that_is_reused_early_is_sent_changed() {
    for mode in seeds() {
        assert!(!at_barrier(mode, |end| {
            write(end, Config::DEFAULT)?;
            end.buffer.fill(8);
            end.channel.drain().map(drop)
        }));
    }
}

#[test]
fn what_is_read_or_fetched_is_there_only_after_a_drain() {
    let sender = |end: &ChannelEnd| {
        end.buffer.fill(9);
        end.channel.read_nbi(end.buffer.at(0), end.remote.at(0), 8)?;
        end.channel.atomic_faa(end.remote.at(8), end.buffer.at(8), 1_u64)?;
        assert_eq!(end.buffer.read::<u8>(0, 16)?, [9; 16]);
        end.channel.drain()?;
        assert_eq!(end.buffer.read::<u8>(0, 16)?, [0; 16]);
        Ok(())
    };
    pair(Mode::strict(1), sender, |_| Ok(()));
}

#[test]
fn a_separate_flag_overtakes_its_data() {
    for mode in seeds() {
        let send = |end: &ChannelEnd| write(end, Config::DEFAULT).and(flag(end, Config::DEFAULT));
        assert!(!pair(mode, send, after_flag));
        let by_atomic = |end: &ChannelEnd| {
            write(end, Config::DEFAULT)?;
            end.channel.atomic_faa(end.remote.at(FLAG), end.buffer.at(OTHER), 1_u64)
        };
        assert!(!pair(mode, by_atomic, after_flag));
        let no_order = Config { order: Order::None, ..Config::DEFAULT };
        assert!(!pair(mode, |end| write(end, no_order).and(flag(end, Config::STRONG)), after_flag));
    }
}

/// The receiver must run during the drain's pause, so a busy machine gets several tries.
#[test]
fn a_separate_flag_overtakes_its_data_within_a_drain() {
    let send = |end: &ChannelEnd| {
        write(end, Config::DEFAULT).and(flag(end, Config::DEFAULT))?;
        end.channel.drain().map(drop)
    };
    let caught = (0..10).filter(|&seed| !pair(Mode::strict(seed), send, after_flag)).count();
    assert!(caught >= 7, "{caught}");
}

#[test]
fn a_flag_that_is_ordered_never_overtakes() {
    for mode in seeds() {
        let (relaxed, strong) = (Config::DEFAULT, Config::STRONG);
        assert!(pair(mode, |end| write(end, relaxed).and(flag(end, strong)), after_flag));
        assert!(pair(mode, |end| write(end, strong).and(flag(end, relaxed)), after_flag));
        let drained =
            |end: &ChannelEnd| write(end, relaxed).and(end.channel.drain()).and(flag(end, relaxed));
        assert!(pair(mode, drained, after_flag));
        let roce = |desc| ChannelDesc { protocol: Protocol::Roce, ..desc };
        let in_order = |end: &ChannelEnd| {
            end.buffer.store(FLAG, 1_u64).and(write(end, relaxed))?;
            end.channel.write_nbi(end.remote.at(FLAG), end.buffer.at(FLAG), 8)
        };
        assert!(pair_of(mode, roce, in_order, after_flag));
    }
}

#[test]
fn a_fence_waits_for_an_earlier_read() {
    for fence in [true, false] {
        let forward = |end: &ChannelEnd| {
            end.hcomm.barrier()?;
            end.channel.read_nbi(end.buffer.at(DATA), end.remote.at(OTHER), 256)?;
            let (on, notify) = (end.channel.with(Config { fence, ..Config::DEFAULT }), FLAG);
            on.write_with_notify_nbi(
                end.remote.at(DATA),
                end.buffer.at(DATA),
                256,
                end.remote.at(notify),
                1,
            )
        };
        let receiver = |end: &ChannelEnd| {
            end.buffer.write(OTHER, &[7_u8; 256]).and(end.hcomm.barrier())?;
            after_flag(end)
        };
        assert_eq!(pair(Mode::strict(1), forward, receiver), fence);
    }
}

#[test]
fn ping_pong_needs_no_drain_however_it_waits() {
    let play = |hcomm: &Hcomm, polls: bool| {
        let ChannelEnd { buffer, channel, remote, .. } = end(hcomm, |desc| desc)?;
        for turn in 1..=100_u64 {
            if turn % 2 == u64::from(hcomm.rank()) {
                buffer.write(0, &[turn; 8])?;
                channel.write_with_notify_nbi(
                    remote.at(DATA),
                    buffer.at(0),
                    64,
                    remote.at(FLAG),
                    turn,
                )?;
                continue;
            }
            while polls && buffer.load::<u64>(FLAG)? != turn {}
            channel.wait_until(buffer.at(FLAG), |flag: u64| flag == turn)?;
            assert_eq!(buffer.read::<u64>(DATA, 8)?, [turn; 8]);
        }
        Ok(())
    };
    for polls in [false, true] {
        job(2, Mode::strict(1), |hcomm| play(hcomm, polls));
    }
}

#[test]
fn a_request_lands_though_its_channel_and_communicator_are_gone() {
    for late in [Duration::ZERO, Duration::from_millis(700)] {
        job(2, Mode::strict(1), |hcomm| {
            let end = end(hcomm, |desc| desc)?;
            if hcomm.rank() == 0 {
                return write(&end, Config::DEFAULT).and(flag(&end, Config::STRONG));
            }
            std::thread::sleep(late);
            assert!(after_flag(&end)?);
            Ok(())
        });
    }
}

#[test]
fn a_request_that_nothing_forces_lands_in_the_end() {
    let receiver = |end: &ChannelEnd| {
        // Each read has another length, so strict mode does not count them as polling.
        let since = Instant::now();
        for len in 1..256 {
            if end.buffer.read::<u8>(DATA, len)?[0] == 7 {
                return Ok(Some(since.elapsed()));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        Ok(None)
    };
    assert!(pair(Mode::strict(1), |end| write(end, Config::DEFAULT), receiver).is_some());
}

#[test]
fn the_seed_picks_the_order_within_a_drain() {
    let winner = |seed| {
        let sender = |end: &ChannelEnd| {
            (1..=16_u64)
                .try_for_each(|value| end.channel.write_value_nbi(end.remote.at(8), value))?;
            end.channel.drain().and(end.hcomm.barrier())
        };
        pair(Mode::strict(seed), sender, |end| end.hcomm.barrier().and(end.buffer.load::<u64>(8)))
    };
    let winners = Vec::from_iter((0..4).map(winner));
    assert_eq!(winners, Vec::from_iter((0..4).map(winner)));
    assert!(winners.iter().any(|&value| value != winners[0]) && !winners.contains(&16));
}

#[test]
fn a_ccu_notify_is_ordered_only_by_the_event() {
    for waits in [true, false] {
        let sender = |end: &ChannelEnd| {
            let (ccu, event) = (end.channel.ccu()?, end.hcomm.event()?);
            end.buffer.write(DATA, &[7_u8; 256])?;
            ccu.write(end.remote.at(DATA), end.buffer.at(DATA), 128, &event, 0b01)?;
            ccu.write(end.remote.at(DATA + 128), end.buffer.at(DATA), 128, &event, 0b10)?;
            event.event_wait(if waits { 0b11 } else { 0b01 })?;
            ccu.notify_record(0x8000)
        };
        let receiver =
            |end: &ChannelEnd| end.channel.ccu()?.notify_wait(0x8000).and(has_arrived(end));
        // Both writes change the awaited word, so both land if the sender is slow to see the first.
        assert_eq!((0..30).all(|_| pair(Mode::strict(1), sender, receiver)), waits);
    }
}

#[test]
fn a_jetty_publishes_what_its_head_has_passed() {
    for mode in both_modes() {
        let sender = |end: &ChannelEnd| {
            let jetty = end.channel.jetty()?;
            jetty.deferred().write_value(1, end.remote.at(FLAG), 1_u64)?;
            jetty.deferred().write_value(1, end.remote.at(OTHER), 2_u64)?;
            jetty.ring_doorbell().and(jetty.advance_sq(1))?;
            end.hcomm.barrier().and(end.hcomm.barrier())?;
            jetty.ring_doorbell()?;
            assert_eq!(jetty.drain(Duration::ZERO).unwrap_err().status(), 0xFF);
            end.hcomm.barrier()?;
            jetty.advance_sq(1).and(jetty.ring_doorbell())?;
            assert_eq!(jetty.drain(Duration::ZERO)?, 2);
            end.hcomm.barrier()
        };
        let receiver = |end: &ChannelEnd| {
            let both =
                || Ok::<_, crate::Error>([end.buffer.load::<u64>(FLAG)?, end.buffer.load(OTHER)?]);
            let before = end.hcomm.barrier().and(both())?;
            let between = end.hcomm.barrier().and(after_flag(end)).and(both())?;
            Ok([before, between, end.hcomm.barrier().and(end.hcomm.barrier()).and(both())?])
        };
        assert_eq!(pair(mode, sender, receiver), [[0, 0], [1, 0], [1, 2]]);
    }
}
