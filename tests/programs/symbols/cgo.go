// cgo MILLISECONDS: spends that long in C called from Go, in Go called back from that C, and in Go
// called from a thread that C made. The C has no frame pointers.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#pragma GCC optimize("no-optimize-sibling-calls")
#include <pthread.h>

extern void calledBack(void);

static __attribute__((noipa)) void spin_in_c(void) {
	for (int i = 0; i < 1000000; i++)
		__asm__ volatile("xor %%ebp, %%ebp" ::: "rbp");
}

static __attribute__((noipa)) void call_back(void) {
	calledBack();
}

static void *c_thread(void *unused) {
	call_back();
	return unused;
}

static __attribute__((noipa)) void enter_c(void) {
	spin_in_c();
	call_back();
	pthread_t thread;
	pthread_create(&thread, 0, c_thread, 0);
	pthread_join(thread, 0);
}
*/
import "C"

import (
	"os"
	"strconv"
	"time"
)

var sum int

//go:noinline
func compute() {
	for i := 0; i < 1000000; i++ {
		sum += i
	}
}

//export calledBack
func calledBack() {
	compute()
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for start := time.Now(); time.Since(start) < 3*time.Duration(milliseconds)*time.Millisecond; {
		C.enter_c()
	}
}
