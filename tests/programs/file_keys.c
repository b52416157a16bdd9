/*
 * file_keys PIN_DIR key FILE          enters the file into the table, and writes its key to standard output
 * file_keys PIN_DIR resolve FILE      prints the first byte of the ID of the key on standard input, or "-"
 * file_keys PIN_DIR evict -           empties the maps that can lose entries
 */
#include <bpf/bpf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <symvault.bpf.h>

static int empty_map(const char *dir, const char *name)
{
	char path[256];
	snprintf(path, sizeof(path), "%s/%s", dir, name);
	int map = bpf_obj_get(path);
	for (struct symv_file_key key; bpf_map_get_next_key(map, NULL, &key) == 0;)
		bpf_map_delete_elem(map, &key);
	return map < 0;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	if (strcmp(argv[2], "evict") == 0)
		return empty_map(argv[1], "symv_file_ids") || empty_map(argv[1], "symv_file_keys");
	struct symv_file_table *table;
	struct symv_file_key key;
	struct symv_file_id id;
	if (symv_file_table_create(argv[1], &table))
		return 1;
	if (strcmp(argv[2], "key") == 0)
		return symv_file_table_add(table, open(argv[3], O_RDONLY), &key, &id) ||
		       !fwrite(&key, sizeof(key), 1, stdout);
	if (!fread(&key, sizeof(key), 1, stdin) || symv_file_table_resolve(table, &key, argv[3], &id))
		return 1;
	return (id.size ? printf("%02x\n", id.bytes[0]) : puts("-")) < 0;
}
