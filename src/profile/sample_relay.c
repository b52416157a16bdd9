#include "profile/sample_relay.h"

#include "profile/sample_copy.h"

enum {
	PARCEL_SAMPLES = 1024,
	PARCEL_FRAMES = 16 << 10,
	PARCEL_TEXT_SIZE = 256 << 10,
};

static struct symv_error *deliver(struct sample_sink *sink, struct parcel *parcel)
{
	for (size_t i = 0; i < parcel->samples.count; i++)
		TRY(sink->accept(sink, &parcel->samples.items[i]));
	arena_release(&parcel->texts);
	parcel->samples.count = parcel->frames.count = parcel->text_size = 0;
	return NULL;
}

/* Ends the last one, and gives NULL once there will be no more. */
static struct parcel *next_parcel(struct sample_relay *relay, bool has_delivered, struct symv_error *err)
{
	hold_lock(&relay->lock);
	relay->delivered += has_delivered;
	relay->failure = err;
	relay->is_closed |= err != NULL;
	pthread_cond_signal(&relay->changed);
	while (relay->delivered == relay->sent && !relay->is_closed)
		pthread_cond_wait(&relay->changed, &relay->lock);
	return err || relay->delivered == relay->sent ? NULL : &relay->parcels[relay->delivered % RELAY_PARCELS];
}

static void *deliver_all(void *context)
{
	struct sample_relay *relay = context;
	for (struct parcel *parcel = next_parcel(relay, false, NULL); parcel;)
		parcel = next_parcel(relay, true, deliver(relay->next, parcel));
	return NULL;
}

static struct parcel *open_parcel(struct sample_relay *relay)
{
	return &relay->parcels[relay->sent % RELAY_PARCELS];
}

static struct symv_error *send_parcel(struct sample_relay *relay)
{
	relay->has_thread = relay->has_thread || pthread_create(&relay->thread, NULL, deliver_all, relay) == 0;
	if (!relay->has_thread)
		return deliver(relay->next, open_parcel(relay));
	hold_lock(&relay->lock);
	relay->sent++;
	pthread_cond_signal(&relay->changed);
	while (relay->sent - relay->delivered == RELAY_PARCELS && !relay->is_closed)
		pthread_cond_wait(&relay->changed, &relay->lock);
	return take_ptr(relay->failure);
}

struct symv_error *sample_relay_accept(struct sample_relay *relay, const struct sample *sample)
{
	if (relay->is_direct)
		return relay->next->accept(relay->next, sample);
	struct parcel *parcel = open_parcel(relay);
	if (parcel->samples.count == PARCEL_SAMPLES || parcel->frames.count + sample->depth > PARCEL_FRAMES ||
	    parcel->text_size >= PARCEL_TEXT_SIZE) {
		TRY(send_parcel(relay));
		parcel = open_parcel(relay);
	}
	/* All the room at once, since the samples point at the frames. */
	if (!array_reserve(&parcel->samples, PARCEL_SAMPLES) ||
	    !array_reserve(&parcel->frames, MAX(PARCEL_FRAMES, sample->depth)))
		return error_no_memory();
	struct sample *copy = &parcel->samples.items[parcel->samples.count++];
	*copy = *sample;
	if (sample->depth)
		copy->frames = memcpy(parcel->frames.items + parcel->frames.count, sample->frames,
				      sample->depth * sizeof(*sample->frames));
	parcel->frames.count += sample->depth;
	parcel->text_size += sample->text.size;
	return sample_own_texts(&parcel->texts, copy) ? NULL : error_no_memory();
}

static void end_thread(struct sample_relay *relay)
{
	if (!relay->has_thread)
		return;
	pthread_mutex_lock(&relay->lock);
	relay->is_closed = true;
	pthread_cond_signal(&relay->changed);
	pthread_mutex_unlock(&relay->lock);
	pthread_join(relay->thread, NULL);
	relay->has_thread = false;
}

struct symv_error *sample_relay_finish(struct sample_relay *relay)
{
	end_thread(relay);
	return take_ptr(relay->failure) ?: deliver(relay->next, open_parcel(relay));
}

void sample_relay_release(struct sample_relay *relay)
{
	end_thread(relay);
	symv_error_destroy(relay->failure);
	for (size_t i = 0; i < RELAY_PARCELS; i++) {
		free(relay->parcels[i].samples.items);
		free(relay->parcels[i].frames.items);
		arena_release(&relay->parcels[i].texts);
	}
}
