/* with_bpf OBJECT PIN_DIR COMMAND: runs a shell command with the object's program attached. Its maps stay pinned. */
#include <bpf/libbpf.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	struct bpf_object *object = argc == 4 ? bpf_object__open(argv[1]) : NULL;
	return !object || bpf_object__load(object) != 0 || bpf_object__pin_maps(object, argv[2]) != 0 ||
	       !bpf_program__attach(bpf_object__next_program(object, NULL)) || system(argv[3]) != 0;
}
