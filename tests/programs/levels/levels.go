// Ordinary work below a known chain of calls: level0 calls level1, and so on, by the route that ends in its name.
// The C code keeps no frame pointers, the goroutines are new so that their stacks grow, and there is garbage to collect.
package main

/*
#include <stdlib.h>
#include <time.h>
static int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }
__attribute__((noinline)) static int level3b(int n) {
	int *numbers = malloc(n * sizeof(int));
	for (int i = 0; i < n; i++)
		numbers[i] = i * 7919 % 1009;
	qsort(numbers, n, sizeof(int), compare);
	n = numbers[n / 2];
	free(numbers);
	return n;
}
*/
import "C"

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
)

//go:noinline
func level3a(n int) int {
	counts := map[string][]int{}
	for i := 0; i < n; i++ {
		word := fmt.Sprint("w", i*7919%101)
		counts[word] = append(counts[word], i)
	}
	text, _ := json.Marshal(counts)
	json.Unmarshal(text, &counts)
	return len(counts)
}

//go:noinline
func level2a(n int) int { return level3a(n) + 1 }

//go:noinline
func level2b(n int) int { return int(C.level3b(C.int(8*n))) + 1 }

//go:noinline
func level1a(n int) int { return level2a(n) + 1 }

//go:noinline
func level1b(n int) int { return level2b(n) + 1 }

//go:noinline
func level0(n int) int { return level1a(n) + level1b(n) }

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	results := make(chan int)
	for int(C.clock()) < milliseconds*1000 {
		for i := 0; i < 4; i++ {
			go func() { results <- level0(200) }()
		}
		for i := 0; i < 4; i++ {
			<-results
		}
	}
}
