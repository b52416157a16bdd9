package main

var sink int

func leaf(value int) int {
	sink += value
	return sink * 3
}

func middle(value int) int {
	return leaf(value) + leaf(value+1)
}

//go:noinline
func outer(value int) int {
	return middle(value) * 7
}

func main() {
	println(outer(sink))
}
