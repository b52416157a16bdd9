#include "addr2line/session.h"

#include <stdio.h>

#include "base/io/parallel_writer.h"
#include "base/io/text.h"
#include "base/threads/parallel.h"
#include "line_reader.h"

enum {
	THREAD_LIMIT = 1024
};

typedef ARRAY(char *) word_list;

static struct symv_error *read_words(const char *path, struct arena *arena, word_list *words)
{
	auto_blob struct blob *text = NULL;
	TRY(blob_open_text(path, BLOB_READ, &text));
	struct span rest = blob_bytes(text);
	for (struct span line; text_next_line(&rest, &line);) {
		line = text_trim(line);
		for (struct span word; (word = text_next_word(&line)).size;) {
			char *copy = arena_string(arena, word);
			if (!copy || !array_append(words, copy))
				return error_no_memory();
		}
	}
	return NULL;
}

struct symv_error *session_expand_arguments(struct session *session, int *argc, char ***argv)
{
	auto_array word_list words = { 0 };
	for (int i = 0; i <= *argc; i++) {
		char *word = (*argv)[i];
		if (i > 0 && word && word[0] == '@' && access(word + 1, F_OK) == 0)
			TRY(read_words(word + 1, &session->arena, &words));
		else if (!array_append(&words, word))
			return error_no_memory();
	}
	*argc = (int)words.count - 1;
	*argv = arena_copy(&session->arena, words.items, words.count * sizeof(*words.items));
	return *argv ? NULL : error_no_memory();
}

struct symv_error *session_option(struct session *session, int code, const char *word)
{
	uint64_t threads;
	switch (code) {
	case OPTION_STORE:
		session->store_opts.dir = optarg;
		return NULL;
	case OPTION_DEBUG_DIR:
		return array_append(&session->debug_dirs, optarg) ? NULL : error_no_memory();
	case OPTION_FORCE:
		session->capture_flags |= SYMV_CAPTURE_FORCE;
		return NULL;
	case OPTION_THREADS:
		if (!text_parse_decimal(span_of_string(optarg), &threads) || !threads)
			return error_new(SYMV_ERROR_INVALID, "--threads takes a whole number from 1, not '%s'", optarg);
		session->store_opts.threads = (uint32_t)MIN(threads, THREAD_LIMIT);
		return NULL;
	case ':':
		return error_new(SYMV_ERROR_INVALID, "%s needs a value; --help lists the options", word);
	default:
		return error_new(SYMV_ERROR_INVALID, "unknown option %s; --help lists the options", word);
	}
}

void session_print_help(const struct command *command, const char *options)
{
	printf("Usage: symvault %s %s\n\n%s\n\n%s\n\nOptions:\n%s", command->name, command->usage, command->summary,
	       command->details, options);
	printf("      --debug-dir DIR       also look for debug files here; may be repeated\n"
	       "      --store DIR           default: $SYMVAULT_STORE, else $XDG_CACHE_HOME/symvault\n"
	       "      --force               use a debug file of another build\n"
	       "      --threads N           default all\n"
	       "  @FILE                     read more options from a file\n"
	       "\nExample:\n  %s\n",
	       command->example);
}

struct symv_error *session_start(struct session *session)
{
	if (!array_append(&session->debug_dirs, NULL))
		return error_no_memory();
	session->store_opts.size = sizeof(session->store_opts);
	session->store_opts.debug_dirs = session->debug_dirs.items;
	session->store_opts.threads = session->store_opts.threads ?: parallel_cpu_count();
	session->store_opts.warn = cli_warn;
	session->store_opts.progress = cli_progress;
	TRY(symv_store_create(&session->store_opts, &session->store));
	struct symv_batch_opts opts = { sizeof(opts), session->batch_flags };
	TRY(symv_batch_create(session->store, &opts, &session->batch));
	return writer_create(NULL, 0, &session->writer);
}

void session_release(struct session *session)
{
	writer_destroy(session->writer);
	symv_batch_destroy(session->batch);
	for (size_t i = 0; i < session->files.count; i++)
		symv_capture_destroy(session->files.items[i].capture);
	symv_store_destroy(session->store);
	free(session->files.items);
	free(session->debug_dirs.items);
	intern_release(&session->paths);
	arena_release(&session->arena);
}

static struct symv_error *open_file(struct session *session, const char *path)
{
	if (!array_reserve(&session->files, session->files.count + 1))
		return error_no_memory();
	struct open_file *file = &session->files.items[session->files.count++];
	*file = (struct open_file){ 0 };
	struct symv_capture_opts opts = { sizeof(opts), .elf = path, .flags = session->capture_flags };
	auto_error struct symv_error *err = symv_capture_create(session->store, &opts, &file->capture);
	if (!err)
		return NULL;
	cli_say("%s", symv_error_message(err));
	file->failure = arena_string(&session->arena, span_of_string(symv_error_message(err)));
	return file->failure ? NULL : error_no_memory();
}

struct symv_error *session_open(struct session *session, struct span path, struct request *request)
{
	uint32_t number = intern(&session->paths, path);
	if (number == INTERN_NONE)
		return error_no_memory();
	request->module = intern_string(&session->paths, number);
	if (number == session->files.count)
		TRY(open_file(session, request->module));
	request->file = session->files.items[number].capture;
	request->failure = session->files.items[number].failure;
	return NULL;
}

struct symv_error *session_find_symbol(const struct symv_capture *file, struct span text, uint64_t *ret)
{
	auto_free char *name = strndup((const char *)text.data, text.size);
	if (!name)
		return error_no_memory();
	uint64_t offset = 0, size;
	char *plus = strchr(name, '+');
	if (plus) {
		struct span digits = text_trim(span_of_string(plus + 1));
		if (!text_parse_decimal(digits, &offset) && !text_parse_hex(digits, &offset))
			return error_new(SYMV_ERROR_INVALID, "what follows the + is not a number");
		*plus = 0;
	}
	TRY(symv_capture_find_symbol(file, name, ret, &size));
	*ret += offset;
	return NULL;
}

struct answers {
	const struct session *session;
	const struct request *requests;
};

static void format_answer(const void *context, size_t index, struct buffer *out)
{
	const struct answers *answers = context;
	const struct session *session = answers->session;
	session->dialect->format(session, &answers->requests[index], symv_batch_result(session->batch, index), out);
}

static struct symv_error *answer_lines(struct session *session, struct span text)
{
	auto_array ARRAY(struct request) requests = { 0 };
	auto_array ARRAY(struct symv_location) locations = { 0 };
	size_t line_feeds = 0;
	for (size_t i = 0; i < text.size; i++)
		line_feeds += text.data[i] == '\n';
	if (!array_reserve(&requests, line_feeds) || !array_reserve(&locations, line_feeds))
		return error_no_memory();
	for (struct span line; text_next_line(&text, &line);) {
		if (!array_append(&requests, (struct request){ 0 }) ||
		    !array_append(&locations, (struct symv_location){ 0 }))
			return error_no_memory();
		TRY(session->dialect->parse(session, text_trim(line), &requests.items[requests.count - 1],
					    &locations.items[locations.count - 1]));
	}
	TRY(symv_symbolize(session->batch, locations.items, locations.count));
	if (session->dialect->format)
		return writer_write_items(session->writer, session->store_opts.threads, requests.count, format_answer,
					  &(struct answers){ session, requests.items });
	for (size_t i = 0; i < requests.count; i++) {
		TRY(session->dialect->print(session, &requests.items[i], symv_batch_result(session->batch, i)));
		TRY(writer_pace(session->writer));
	}
	return writer_flush(session->writer);
}

static struct symv_error *answer_operands(struct session *session, char *const *operands)
{
	scoped(buffer_release) struct buffer text = { 0 };
	for (; *operands; operands++) {
		buffer_append(&text, span_of(*operands, strcspn(*operands, "\r\n")));
		buffer_u8(&text, '\n');
	}
	TRY(buffer_check(&text));
	return answer_lines(session, buffer_span(&text));
}

struct symv_error *session_answer(struct session *session, char *const *operands)
{
	if (*operands)
		return answer_operands(session, operands);
	scoped(line_reader_release) struct line_reader reader = { .fd = STDIN_FILENO, .name = "standard input" };
	for (;;) {
		struct span lines;
		TRY(line_reader_next(&reader, &lines));
		if (!lines.size)
			return NULL;
		TRY(answer_lines(session, lines));
	}
}
