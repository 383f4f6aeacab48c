//! What a communicator has of its device's CCUs.

use super::Comm;
use crate::call::{Outcome, ensure};
use crate::ccu::{CHANNELS, DIES};

#[derive(Default)]
pub struct Share {
    channels: [u32; DIES as usize],
}

impl Comm {
    /// Takes one channel of each die that is listed.
    pub(super) fn claim_ccu_channels(&self, dies: &[u32]) -> Outcome {
        let comms = self.device.comms.lock();
        let more = [0, 1].map(|die| dies.iter().filter(|&&each| each == die).count() as u32);
        for (die, more) in more.into_iter().enumerate() {
            let total = more + comms.iter().map(|comm| comm.ccu.lock().channels[die]).sum::<u32>();
            ensure!(
                total <= CHANNELS,
                Unavailable,
                "that makes {total} CCU channels on die {die}, which has {CHANNELS}"
            );
        }
        self.ccu.lock().channels.iter_mut().zip(more).for_each(|(has, more)| *has += more);
        Ok(())
    }
}
