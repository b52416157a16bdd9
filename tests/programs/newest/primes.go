// Counts the last digits of primes. Given addresses, it prints what Go's runtime says of each instead.
package main

import (
	"os"
	"runtime"
	"slices"
	"strconv"
)

func isPrime[T int | uint](number T) bool {
	for d := T(2); d*d <= number; d++ {
		if number%d == 0 {
			return false
		}
	}
	return true
}

//go:noinline
func primes(limit int) (found []string) {
	for number := 2; number < limit; number++ {
		if isPrime(number) {
			found = append(found, strconv.Itoa(number))
		}
	}
	slices.Sort(found)
	return found
}

func describe(addresses []string) {
	for _, text := range addresses {
		address, _ := strconv.ParseUint(text, 0, 64)
		function := runtime.FuncForPC(uintptr(address))
		file, line := "", 0
		if function != nil {
			file, line = function.FileLine(uintptr(address))
		}
		os.Stdout.WriteString(function.Name() + "\t" + file + "\t" + strconv.Itoa(line) + "\n")
	}
}

func main() {
	if len(os.Args) > 1 {
		describe(os.Args[1:])
		return
	}
	counts := map[byte]int{}
	for range 200 {
		for _, text := range primes(20000) {
			counts[text[len(text)-1]]++
		}
	}
	println(len(counts))
}
