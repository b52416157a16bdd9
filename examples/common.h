/* What the BPF examples share. Each function ends the program on failure. */
#pragma once

#include <bpf/libbpf.h>
#include <stdbool.h>
#include <symvault.bpf.h>

void check(struct symv_error *error);
/* Reports errno. */
void require(bool success, const char *action);

/* `pin_dir` is where the file table is pinned; NULL for a program that does not use it. */
struct bpf_object *load_bpf_object(const void *bytes, size_t size, const char *pin_dir);

/* In hex; "-" if it is unknown. */
void print_file_id(const struct symv_file_id *id);
/* With a question mark for each control character, since any user can choose a file's or a function's name. */
void print_name(const char *name);
