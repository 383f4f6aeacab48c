/* Times an MPI collective on fp32, the way `hcclang bench` times ours.
 *
 * usage: mpi_peer COLLECTIVE BYTES...
 * For each size of the larger buffer, rank 0 prints the microseconds of one call.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { BATCHES = 9 };
static const double BATCH_SECONDS = 0.02;
static const char *const NAMES[] = {"allreduce", "allgather", "reducescatter", "all2all"};

static void call(int which, const float *in, float *out, int whole, int block) {
    switch (which) {
    case 0: MPI_Allreduce(in, out, whole, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
    case 1: MPI_Allgather(in, block, MPI_FLOAT, out, block, MPI_FLOAT, MPI_COMM_WORLD); break;
    case 2: MPI_Reduce_scatter_block(in, out, block, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); break;
    default: MPI_Alltoall(in, block, MPI_FLOAT, out, block, MPI_FLOAT, MPI_COMM_WORLD);
    }
}

static double slowest(int which, const float *in, float *out, int whole, int block, long repeats) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (long n = 0; n < repeats; n++) call(which, in, out, whole, block);
    double each = (MPI_Wtime() - start) / repeats;
    MPI_Allreduce(MPI_IN_PLACE, &each, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return each;
}

/* NumPy asks for huge pages for arrays of 4 MiB and more, so the peer gets them too. */
static float *allocate(size_t elements) {
    size_t page = 4096, bytes = (elements * sizeof(float) + page) / page * page;
    float *buffer = aligned_alloc(page, bytes);
    if (!buffer) MPI_Abort(MPI_COMM_WORLD, 1);
    if (bytes >= 4 << 20) madvise(buffer, bytes, MADV_HUGEPAGE);
    for (size_t n = 0; n < elements; n++) buffer[n] = n % 1000;
    return buffer;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(int argc, char **argv) {
    int rank, ranks, which = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    while (argc > 1 && which < 4 && strcmp(argv[1], NAMES[which])) which++;
    if (argc < 2 || which == 4) MPI_Abort(MPI_COMM_WORLD, 2);
    for (int nth = 2; nth < argc; nth++) {
        int whole = (atol(argv[nth]) + 3) / 4, block = (whole + ranks - 1) / ranks;
        float *in = allocate((size_t)block * ranks), *out = allocate((size_t)block * ranks);
        long repeats = 1;
        slowest(which, in, out, whole, block, 1);
        for (int n = 0; n < 3; n++) {
            double wanted = BATCH_SECONDS / slowest(which, in, out, whole, block, repeats) + 1;
            repeats = wanted < 1000.0 * repeats ? (long)wanted : 1000 * repeats;
        }
        double times[BATCHES];
        for (int n = 0; n < BATCHES; n++) times[n] = slowest(which, in, out, whole, block, repeats);
        qsort(times, BATCHES, sizeof *times, ascending);
        if (rank == 0) printf("%.4f\n", times[BATCHES / 2] * 1e6);
        free(in);
        free(out);
    }
    return MPI_Finalize();
}
