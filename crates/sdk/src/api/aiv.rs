//! The calls of a kernel on the vector cores, as `hcclang/aiv.h` declares them.

use std::ffi::{CStr, c_char};

use crate::abi::Address;
use crate::aiv::{BlockHeader, CopyParams, RawSite, Step, current_header, in_block, is_modelled};

/// Defines calls that never have to wait.
macro_rules! calls {
    ($(fn $name:ident($block:ident $(, $parameter:ident: $type:ty)*) $(-> $result:ty)? = $body:expr;)+) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name(site: RawSite $(, $parameter: $type)*) $(-> $result)? {
            in_block(Some(site), |$block| $body.map(Step::Done))
        }
    )+};
}

pub(super) use calls;

calls! {
    fn HcclangAivBarrier(block, pipe: u32) = block.barrier(pipe);
    fn HcclangAivSetFlag(block, from: u32, to: u32, id: u32) = block.set_flag(from, to, id);
    fn HcclangAivWaitFlag(block, from: u32, to: u32, id: u32) = block.wait_flag(from, to, id);
    fn HcclangAivFollow(block, from: u32, to: u32) = block.follow(from, to);

    fn HcclangAivNewBuffer(block, bytes: u64) -> Address = block.new_buffer(bytes);
    fn HcclangAivVariable(block, declaration: Address, bytes: u64) -> Address = block.variable(declaration, bytes);
    fn HcclangAivNewQueue(block, from: u32, to: u32, depth: u32, buffers: u32, bytes: u64) -> u32
        = block.new_queue([from, to], depth, buffers, bytes);
    fn HcclangAivAllocTensor(block, queue: u32) -> Address = block.alloc_tensor(queue);
    fn HcclangAivEnQue(block, queue: u32, buffer: Address) = block.enqueue(queue, buffer);
    fn HcclangAivDeQue(block, queue: u32) -> Address = block.dequeue(queue);
    fn HcclangAivFreeTensor(block, queue: u32, buffer: Address) = block.free_tensor(queue, buffer);

    fn HcclangAivStore(block, copy: &CopyParams) = block.store(copy);
    fn HcclangAivSetAtomic(block, dtype: u32, op: u32) = block.set_atomic(dtype, op);
    fn HcclangAivWriteUb(block, ub: Address, bytes: u32, value: u64) = block.write_ub(ub, bytes, value);
    fn HcclangAivWriteGm(block, gm: Address, bytes: u32, value: u64) = block.write_gm(gm, bytes, value);
    fn HcclangAivFlushCache(block, gm: Address, is_entire: u32)
        = block.flush_cache((is_entire == 0).then_some(gm));

    fn HcclangAivDuplicate(block, dst: Address, value: u64, element_bytes: u32, count: u64)
        = block.duplicate(dst, value, element_bytes, count);
    fn HcclangAivCombine(block, dst: Address, left: Address, right: Address, dtype: u32, op: u32, count: u64)
        = block.combine([dst, left, right], dtype, op, count);
    fn HcclangAivCast(block, dst: Address, to: u32, src: Address, from: u32, mode: u32, count: u64)
        = block.cast((dst, to), (src, from), mode, count);
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivCurrent() -> *mut BlockHeader {
    current_header()
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivSyncAll(site: RawSite) {
    in_block(Some(site), |block| block.sync_all())
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivSyncAutomatically() {
    in_block(None, |block| {
        block.is_auto_synced = true;
        Ok(Step::Done(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivResetBuffers(site: RawSite) {
    in_block(Some(site), |block| {
        block.reset_buffers();
        Ok(Step::Done(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivLoad(site: RawSite, copy: &CopyParams) {
    in_block(Some(site), |block| block.load(copy))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivSetAtomicNone() {
    in_block(None, |block| {
        block.clear_atomic();
        Ok(Step::Done(()))
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivReadUb(site: RawSite, ub: Address, bytes: u32) -> u64 {
    in_block(Some(site), |block| block.read_ub(ub, bytes))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivReadGm(site: RawSite, gm: Address, bytes: u32) -> u64 {
    in_block(Some(site), |block| block.read_gm(gm, bytes))
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivRawAccess(site: RawSite, address: Address, bytes: u32, is_store: u32) {
    if is_modelled(address) {
        in_block(Some(site), |block| block.raw_access(address, bytes, is_store != 0))
    }
}

#[unsafe(no_mangle)]
extern "C" fn HcclangAivTrap(site: RawSite, what: *const c_char) {
    // SAFETY: the headers pass a string.
    let what = unsafe { CStr::from_ptr(what) };
    in_block(Some(site), |block| block.stop(what.to_string_lossy().into_owned()).map(Step::Done))
}
