// The order between pipes, in the C interface.
#ifndef HCCLANG_ASC_SYNC_H
#define HCCLANG_ASC_SYNC_H

HCCLANG_INLINE void asc_sync_notify(pipe_t from, pipe_t to, int id)
{
    set_flag(from, to, id);
}

HCCLANG_INLINE void asc_sync_wait(pipe_t from, pipe_t to, int id)
{
    wait_flag(from, to, id);
}

HCCLANG_INLINE void asc_sync_pipe(pipe_t pipe)
{
    pipe_barrier(pipe);
}

HCCLANG_INLINE void asc_sync()
{
    pipe_barrier(PIPE_ALL);
}

HCCLANG_INLINE void asc_sync_vec()
{
    asc_sync();
}

namespace hcclang {

// Every pipe but S waits for this one.
HCCLANG_INLINE void WaitForCopies(pipe_t pipe, int id)
{
    const pipe_t others[] = {PIPE_V, pipe == PIPE_MTE2 ? PIPE_MTE3 : PIPE_MTE2};
    for (const pipe_t other : others) {
        set_flag(pipe, other, id);
        wait_flag(pipe, other, id);
    }
    pipe_barrier(pipe);
}

} // namespace hcclang

HCCLANG_INLINE void asc_sync_mte2(int id)
{
    hcclang::WaitForCopies(PIPE_MTE2, id);
}

HCCLANG_INLINE void asc_sync_mte3(int id)
{
    hcclang::WaitForCopies(PIPE_MTE3, id);
}

#endif
