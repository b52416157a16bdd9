/*
 * exec_tracer [PIN_DIR]: prints "PID ID SOURCE FILE" for each exec on the machine, until it is interrupted.
 *
 * SOURCE is "bpf" when the BPF program had the ID itself, and "key" when it sent the file's key, which was resolved
 * here. That enters the file in the table, so this works alone. Beside `symvault build-id --watch --pin PIN_DIR`, more
 * files are known beforehand.
 */
#include <errno.h>
#include <stdio.h>

#include "common.h"
#include "file_event.h"

static _Alignas(8) const unsigned char program[] = {
#include "exec_tracer.bpf.inc"
};

static int print_exec(void *table, void *data, size_t size)
{
	(void)size;
	const struct file_event *event = data;
	struct symv_file_id id = event->id;
	/* Either path may lead to another file by now. The library compares keys, so that cannot give a wrong ID. */
	char executable[64];
	snprintf(executable, sizeof(executable), "/proc/%llu/exe", event->pid);
	if (id.kind == SYMV_FILE_ID_UNKNOWN)
		check(symv_file_table_resolve(table, &event->key, executable, &id));
	if (id.kind == SYMV_FILE_ID_UNKNOWN)
		check(symv_file_table_resolve(table, &event->key, event->name, &id));

	printf("%llu ", event->pid);
	print_file_id(&id);
	fputs(event->id.kind == SYMV_FILE_ID_UNKNOWN ? " key " : " bpf ", stdout);
	print_name(event->name);
	putchar('\n');
	return fflush(stdout);
}

int main(int argc, char **argv)
{
	const char *pin_dir = argc > 1 ? argv[1] : "/sys/fs/bpf";
	struct symv_file_table *table;
	check(symv_file_table_create(pin_dir, &table));

	struct bpf_object *object = load_bpf_object(program, sizeof(program), pin_dir);
	struct ring_buffer *events =
		ring_buffer__new(bpf_object__find_map_fd_by_name(object, "events"), print_exec, table, NULL);
	require(events, "open the ring buffer");
	require(bpf_program__attach(bpf_object__find_program_by_name(object, "on_exec")), "attach");
	fprintf(stderr, "tracing execs\n");
	for (;;)
		require(ring_buffer__poll(events, -1) >= 0 || errno == EINTR, "read the ring buffer");
}
