/* Prints how calls fare under signals whose handlers ask for no restart. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

static volatile sig_atomic_t ticks;
static void tick(int number) { ticks += number == SIGALRM; }

int main(void) {
  struct epoll_event event;
  if (fork() == 0) return usleep(20000);
  printf("wait through an ignored signal: %d\n", epoll_wait(epoll_create1(0), &event, 1, 200));

  struct sigaction action = {.sa_handler = tick};
  struct itimerval every_millisecond = {{0, 1000}, {0, 1000}};
  sigaction(SIGALRM, &action, NULL);
  setitimer(ITIMER_REAL, &every_millisecond, NULL);
  int failures = 0;
  while (ticks < 1000) {
    failures += mkdir("d", 0700) != 0;
    failures += rmdir("d") != 0;
    failures += close(open("/dev/null", O_WRONLY)) != 0;
  }
  printf("failures: %d\n", failures);

  mkfifo("fifo", 0600);
  printf("FIFO interrupted: %d\n", open("fifo", O_WRONLY) < 0 && errno == EINTR);
  printf("wait interrupted: %d\n", epoll_wait(epoll_create1(0), &event, 1, -1) < 0 && errno == EINTR);
  return 0;
}
