#include "store/debuginfod_log.h"

#include "base/io/text.h"

enum {
	SERVER_LIMIT = 64
};

static const uint8_t *find(struct span text, const char *word)
{
	return text.size ? memmem(text.data, text.size, word, strlen(word)) : NULL;
}

static bool take_prefix(struct span *text, const char *prefix)
{
	if (!span_starts_with(*text, prefix))
		return false;
	*text = span_after(*text, strlen(prefix));
	return true;
}

/* Leaves the text of "url NUMBER TEXT". That is first the server's address, and later libcurl's message about it. */
static bool take_server_number(struct span *line, uint64_t *ret)
{
	if (!take_prefix(line, "url ") || !text_parse_decimal(text_next_word(line), ret) || *ret >= SERVER_LIMIT)
		return false;
	*line = text_trim(*line);
	return true;
}

static bool is_miss(struct span response, struct span message)
{
	return find(message, "error: 404") || find(message, "error: 410") || find(response, "read a file:// file");
}

struct fetch_log fetch_log_read(struct span log)
{
	struct fetch_log ret = { .knows_signatures = find(log, "[IMA verification policy") };
	struct span servers[SERVER_LIMIT] = { 0 };
	uint64_t number;
	bool asked_policy = false;
	for (struct span line; !ret.failure.size && text_next_line(&log, &line);) {
		if (take_server_number(&line, &number)) {
			const uint8_t *path = find(line, "/buildid/");
			if (path && !servers[number].size)
				servers[number] = span_head(line, (size_t)(path - line.data));
			ret.asked_servers = true;
			asked_policy |= span_starts_with(line, "ima:");
		} else if (span_starts_with(line, "Timeout with max time")) {
			ret.passed_max_time = true;
			ret.failure = span_of_string("the download takes longer than DEBUGINFOD_MAXTIME");
		} else if (span_is(line, "Content-Length too large.")) {
			ret.failure = span_of_string("the file is larger than DEBUGINFOD_MAXSIZE");
		} else if (span_starts_with(line, "error: invalid or missing signature")) {
			ret.failure = span_of_string("the file has no valid signature");
		} else if (take_prefix(&line, "server response ")) {
			struct span rest = log, message = { 0 }, server = { 0 };
			if (text_next_line(&rest, &message) && take_server_number(&message, &number))
				server = servers[number];
			else
				message = span_is(line, "No error") ? span_of_string("the answer holds no file") : line;
			/* Before version 0.192, the library takes a policy for a server. */
			bool is_policy =
				server.size ? span_starts_with(server, "ima:") : asked_policy && find(line, "URL");
			if (!is_miss(line, message) && !is_policy) {
				ret.failure = message;
				ret.server = server;
			}
		}
	}
	return ret;
}
