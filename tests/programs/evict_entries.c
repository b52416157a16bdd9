/* usage: evict_entries PINNED_MAP. Drops the file table's entries that hold no ID, as a full table could. */
#include <bpf/bpf.h>
#include <symvault.bpf.h>

static struct symv_file_key keys[SYMV_FILE_TABLE_ENTRIES];

int main(int argc, char **argv)
{
	int map = argc == 2 ? bpf_obj_get(argv[1]) : -1;
	size_t count = 0, evicted = 0;
	while (count < SYMV_FILE_TABLE_ENTRIES &&
	       bpf_map_get_next_key(map, count ? &keys[count - 1] : NULL, &keys[count]) == 0)
		count++;
	for (size_t i = 0; i < count; i++) {
		struct symv_file_id id;
		if (bpf_map_lookup_elem(map, &keys[i], &id) == 0 && id.kind == SYMV_FILE_ID_UNKNOWN)
			evicted += bpf_map_delete_elem(map, &keys[i]) == 0;
	}
	return evicted == 0;
}
