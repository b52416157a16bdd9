#include "common.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

void check(struct symv_error *error)
{
	if (!error)
		return;
	fprintf(stderr, "%s\n", symv_error_message(error));
	symv_error_destroy(error);
	exit(EXIT_FAILURE);
}

void require(bool success, const char *action)
{
	if (success)
		return;
	perror(action);
	exit(EXIT_FAILURE);
}

struct bpf_object *load_bpf_object(const void *bytes, size_t size, const char *pin_dir)
{
	struct bpf_object_open_opts opts = { .sz = sizeof(opts), .pin_root_path = pin_dir };
	struct bpf_object *object = bpf_object__open_mem(bytes, size, &opts);
	require(object && bpf_object__load(object) == 0, "load the BPF program");
	return object;
}

void print_file_id(const struct symv_file_id *id)
{
	if (id->kind != SYMV_FILE_ID_BUILD_ID)
		fputs(id->kind == SYMV_FILE_ID_UNKNOWN ? "-" : "hash:", stdout);
	for (uint32_t i = 0; i < id->size; i++)
		printf("%02x", id->bytes[i]);
}

void print_name(const char *name)
{
	for (; *name; name++)
		putchar(iscntrl((unsigned char)*name) ? '?' : *name);
}
