// A stand-in for nccl-tests' all_gather_perf that needs no GPU. It really gathers, through MPI, a two-thousandth of
// each size, and doubles the time. So what it prints as GB/s is the link's MB/s. Each rank names the transport
// that its own NCCL_NET asks for, which shows whether the pod's variables reached it.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SHRINK = 2000, NAME = 64 };

static long size_after(const char *flag, char **argv) {
  for (; argv[0] && argv[1]; argv++) {
    if (strcmp(argv[0], flag) == 0) {
      char *unit;
      long n = strtol(argv[1], &unit, 10);
      return n << (*unit == 'G' ? 30 : *unit == 'M' ? 20 : 0);
    }
  }
  fprintf(stderr, "no %s\n", flag);
  exit(2);
}

int main(int argc, char **argv) {
  int rank, ranks;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  long least = size_after("-b", argv), most = size_after("-e", argv);
  char host[NAME] = {0}, hosts[ranks][NAME];
  gethostname(host, NAME - 1);
  MPI_Allgather(host, NAME, MPI_CHAR, hosts, NAME, MPI_CHAR, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("# nThread 1 nGpus 1 minBytes %ld maxBytes %ld step: 2(factor)\n", least, most);
    for (int r = 0; r < ranks; r++) printf("#  Rank %2d Group  0 Pid 1 on %s device  0 [0x00] Simulated H200\n", r, hosts[r]);
    printf("# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n");
  }
  if (getenv("NCCL_DEBUG")) printf("%s:%d:1 [0] NCCL INFO Using network %s\n", host, getpid(), getenv("NCCL_NET") ? getenv("NCCL_NET") : "Socket");
  fflush(stdout);

  char *mine = malloc(most / SHRINK), *all = malloc(most / SHRINK);
  double sum = 0;
  long halves = 0, failed = 0;
  for (long size = least; size <= most; size *= 2) {
    int part = size / SHRINK / ranks;
    char row[256];
    int at = sprintf(row, "%12ld %12ld float none -1", size, size / 4 / ranks);
    for (int half = 0; half < 2; half++, halves++) {
      memset(mine, rank + 1, part);
      memset(all, 0, (size_t)part * ranks);
      MPI_Barrier(MPI_COMM_WORLD);
      double took = -MPI_Wtime();
      MPI_Allgather(mine, part, MPI_CHAR, all, part, MPI_CHAR, MPI_COMM_WORLD);
      took += MPI_Wtime();
      long wrong = 0;
      for (long i = 0; i < (long)part * ranks; i++) wrong += all[i] != i / part + 1;
      // The test is as slow as its slowest rank.
      MPI_Allreduce(MPI_IN_PLACE, &took, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
      MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
      double micros = took * 1e6 * SHRINK / 1000, algorithm = size / micros / 1e3, bus = algorithm * (ranks - 1) / ranks;
      at += sprintf(row + at, " %9.2f %7.2f %7.2f %6ld", micros, algorithm, bus, wrong);
      sum += bus;
      failed += wrong > 0;
    }
    if (rank == 0) puts(row);
  }
  if (rank == 0) printf("# Out of bounds values : %ld %s\n# Avg bus bandwidth    : %g\n#\n", failed, failed ? "FAILED" : "OK", sum / halves);
  MPI_Finalize();
  return failed > 0;
}
