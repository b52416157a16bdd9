#include "input/trace/printer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "base/io/file.h"
#include "input/trace/library.h"
#include "input/trace/text.h"

enum {
	BATCH_SIZE = 64 << 10,
	TEXT_LIMIT = 1 << 20,
	START_LIMIT = 8,   /* each start reads the records again from the first */
	STALL_SECONDS = 1, /* of the child's CPU time, on one record */
	WATCH_INTERVAL_MS = 200,
};
#define NO_FORMAT UINT32_MAX

/* In memory that both processes share. */
struct child_state {
	uint32_t format;  /* the index of the one that the library is working on, or NO_FORMAT */
	uint32_t started; /* counts records, and wraps */
};

struct trace_printer {
	struct input *input;
	const struct trace_formats *formats;
	trace_feeder *feeder;
	struct trace_library *library; /* NULL once nothing more goes to it */
	bool *is_refused;              /* by the format's index */
	unsigned int starts;
	uint64_t position; /* in the parent, the records so far; in the child, those that it is still to skip */

	pid_t child;
	int pipe;
	volatile struct child_state *state;
	struct buffer batch; /* a size and a text for each record */
	size_t consumed;
	struct buffer fields;
};

static uint32_t index_of(const struct trace_printer *printer, const struct trace_format *format)
{
	return (uint32_t)(format - printer->formats->formats.items);
}

/* The child */

static struct symv_error *send_batch(struct trace_printer *printer)
{
	TRY(buffer_check(&printer->batch));
	TRY(file_write(printer->pipe, "pipe", buffer_span(&printer->batch)));
	printer->batch.size = 0;
	return NULL;
}

struct symv_error *trace_printer_feed(struct trace_printer *printer, const struct trace_format *format,
				      struct span record)
{
	if (printer->position) {
		printer->position--;
		return NULL;
	}
	if (printer->is_refused[index_of(printer, format)])
		return NULL;
	printer->state->format = index_of(printer, format);
	printer->state->started++;
	struct span text;
	if (!trace_library_print(printer->library, format, record, &text))
		return error_no_memory();
	printer->state->format = NO_FORMAT;
	text = span_head(text, TEXT_LIMIT);
	buffer_u32(&printer->batch, (uint32_t)text.size);
	buffer_append(&printer->batch, text);
	return printer->batch.size >= BATCH_SIZE ? send_batch(printer) : NULL;
}

static _Noreturn void run_child(struct trace_printer *printer)
{
	static const int fatal_signals[] = { SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGPIPE, SIGINT, SIGTERM };
	sigset_t none;
	sigemptyset(&none);
	pthread_sigmask(SIG_SETMASK, &none, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		signal(fatal_signals[i], SIG_DFL);
	prctl(PR_SET_DUMPABLE, 0);
	/* The library prints its complaints. */
	int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
	if (nowhere >= 0) {
		dup2(nowhere, STDOUT_FILENO);
		dup2(nowhere, STDERR_FILENO);
	}
	printer->input->notices = NULL;
	_exit(printer->feeder(printer->input, printer) || send_batch(printer) ? EXIT_FAILURE : EXIT_SUCCESS);
}

/* The parent */

static struct symv_error *start_child(struct trace_printer *printer)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC))
		return error_os(errno, "make a pipe for libtraceevent");
	auto_close int from_child = ends[0];
	auto_close int to_parent = ends[1];
	printer->starts++;
	printer->batch.size = printer->consumed = 0;
	printer->state->format = NO_FORMAT;
	pid_t child = fork();
	if (child < 0)
		return error_os(errno, "start a process for libtraceevent");
	if (child == 0) {
		close(from_child);
		printer->pipe = to_parent;
		run_child(printer);
	}
	printer->child = child;
	printer->pipe = take_fd(&from_child);
	return NULL;
}

static void stop_child(struct trace_printer *printer)
{
	if (!printer->child)
		return;
	/* With SIGCHLD ignored, a child that has ended no longer holds its pid. */
	if (waitpid(printer->child, NULL, WNOHANG) == 0) {
		kill(printer->child, SIGKILL);
		TEMP_FAILURE_RETRY(waitpid(printer->child, NULL, 0));
	}
	close(printer->pipe);
	printer->child = 0;
}

/* False if the child has stalled. That is judged by its CPU time, which a busy machine does not stretch. */
static bool wait_for_child(const struct trace_printer *printer)
{
	uint32_t watched = printer->state->started;
	time_t since = -1;
	while (poll(&(struct pollfd){ .fd = printer->pipe, .events = POLLIN }, 1, WATCH_INTERVAL_MS) <= 0) {
		clockid_t clock;
		struct timespec used;
		if (clock_getcpuclockid(printer->child, &clock) || clock_gettime(clock, &used))
			break;
		if (since < 0 || watched != printer->state->started || printer->state->format == NO_FORMAT)
			since = used.tv_sec;
		watched = printer->state->started;
		if (used.tv_sec - since > STALL_SECONDS)
			return false;
	}
	return true;
}

/* False if the child ended or stalled first. */
static bool receive(struct trace_printer *printer, struct span *ret)
{
	struct buffer *batch = &printer->batch;
	for (;;) {
		struct span rest = span_after(buffer_span(batch), printer->consumed);
		struct cursor c = cursor_over(rest);
		*ret = cursor_take(&c, cursor_u32(&c));
		if (!cursor_failed(&c)) {
			printer->consumed += cursor_offset(&c);
			return true;
		}
		if (printer->consumed)
			memmove(batch->data, rest.data, rest.size);
		batch->size = rest.size;
		printer->consumed = 0;
		uint8_t *room = rest.size < 2 * (size_t)TEXT_LIMIT ? buffer_room(batch, BATCH_SIZE) : NULL;
		if (!room || !wait_for_child(printer))
			return false;
		ssize_t count = TEMP_FAILURE_RETRY(read(printer->pipe, room, BATCH_SIZE));
		if (count <= 0)
			return false;
		batch->size += (size_t)count;
	}
}

static void note_crashed_format(struct trace_printer *printer)
{
	stop_child(printer);
	uint32_t format = printer->state->format;
	bool known = format < printer->formats->formats.count;
	input_note_damage(printer->input, "libtraceevent failed on %s events or their format, so they show as fields",
			  known ? printer->formats->formats.items[format].name : "some");
	if (known)
		printer->is_refused[format] = true;
	if (!known || printer->starts == START_LIMIT)
		free(take_ptr(printer->library));
}

static struct symv_error *load_library(struct trace_printer *printer)
{
	auto_error struct symv_error *err = trace_library_load(printer->formats, &printer->library);
	if (!err || symv_error_code(err) != SYMV_ERROR_UNSUPPORTED)
		return take_ptr(err);
	notice_warn(printer->input->notices, "trace events show as plain fields: %s", symv_error_message(err));
	return NULL;
}

struct symv_error *trace_printer_next(struct trace_printer *printer, const struct trace_format *format,
				      struct span record, struct span *ret)
{
	if (printer->position == 0)
		TRY(load_library(printer));
	while (printer->library && !printer->is_refused[index_of(printer, format)]) {
		if (!printer->child)
			TRY(start_child(printer));
		if (receive(printer, ret)) {
			printer->position++;
			return NULL;
		}
		TRY(buffer_check(&printer->batch));
		note_crashed_format(printer);
	}
	printer->position++;
	printer->fields.size = 0;
	trace_text_fields(&printer->fields, printer->formats, format, record);
	*ret = buffer_span(&printer->fields);
	return buffer_check(&printer->fields);
}

struct symv_error *trace_printer_create(struct input *input, const struct trace_formats *formats, trace_feeder *feeder,
					struct trace_printer **ret)
{
	auto_trace_printer struct trace_printer *printer = calloc(1, sizeof(*printer));
	if (!printer)
		return error_no_memory();
	*printer = (struct trace_printer){ .input = input, .formats = formats, .feeder = feeder };
	void *shared =
		mmap(NULL, sizeof(struct child_state), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	printer->state = shared == MAP_FAILED ? NULL : shared;
	printer->is_refused = calloc(formats->formats.count + 1, sizeof(bool));
	if (!printer->state || !printer->is_refused)
		return error_no_memory();
	*ret = take_ptr(printer);
	return NULL;
}

void trace_printer_destroy(struct trace_printer *printer)
{
	stop_child(printer);
	if (printer->state)
		munmap((void *)printer->state, sizeof(struct child_state));
	free(printer->library);
	free(printer->is_refused);
	buffer_release(&printer->batch);
	buffer_release(&printer->fields);
	free(printer);
}
