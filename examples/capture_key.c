/*
 * capture_key FILE CAPTURE: prints the ID that a capture gives for the file's key. A real program would have the key
 * from its BPF side, and could resolve it later, on another machine.
 */
#include <fcntl.h>
#include <stdio.h>

#include "common.h"

int main(int argc, char **argv)
{
	if (argc != 3) {
		fprintf(stderr, "usage: capture_key FILE CAPTURE\n");
		return 2;
	}
	struct symv_file_table *table;
	struct symv_file_key key;
	struct symv_file_id id;
	int fd = open(argv[1], O_RDONLY | O_CLOEXEC);
	require(fd >= 0, argv[1]);
	check(symv_file_table_create(NULL, &table));
	check(symv_file_table_add(table, fd, &key, &id));
	symv_file_table_destroy(table);

	struct symv_store *store;
	struct symv_capture *capture;
	struct symv_capture_opts sources = { .size = sizeof(sources), .path = argv[2] };
	check(symv_store_create(NULL, &store));
	check(symv_capture_create(store, &sources, &capture));
	symv_capture_resolve_file(capture, &key, &id);
	print_file_id(&id);
	putchar('\n');
	symv_capture_destroy(capture);
	symv_store_destroy(store);
	return 0;
}
