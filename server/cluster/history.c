#include "server/cluster/history.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/table.h"

enum {
    PART_BYTES = 8 << 20, // so that no statement is long, and no value nears PostgreSQL's limit of 1 GB
    MAX_OLDER_SEGMENTS = 32,
    SWEPT_AT_ONCE = 16,
};

// ---- Writing

// FOR SHARE waits for an update of the row that is under way, and then gives its new epoch.
static const char append_sql[] =
    "WITH locked AS MATERIALIZED (SELECT id, epoch FROM tumble_worlds WHERE id = ANY($1) FOR SHARE),"
    "stored AS ("
    "  INSERT INTO tumble_batches (world, sequence, records)"
    "  SELECT id, sequence, records FROM unnest($1, $2, $3, $4) AS given (id, epoch, sequence, records)"
    "  JOIN locked USING (id, epoch)"
    "  ON CONFLICT DO NOTHING)"
    "SELECT id, epoch FROM locked";

static void mark_stored_rows(const PGresult *locked, tum_journal_row *rows, uint32_t count) {
    tum_table by_world = {0};
    for (uint32_t i = 0; i < count; i++) {
        rows[i].is_stored = false;
        tum_table_add(&by_world, rows[i].fence.world, i);
    }
    FOR_EACH_ROW(row, locked) {
        uint64_t world = tum_next_int(&row);
        uint64_t epoch = tum_next_int(&row);
        FOR_EACH_MATCH(i, &by_world, world) rows[i].is_stored = rows[i].fence.epoch == epoch;
    }
    tum_table_free(&by_world);
}

bool tum_append_batches(tum_database *database, tum_journal_row *rows, uint32_t count, tum_fault *fault) {
    enum { WORLDS, EPOCHS, SEQUENCES, RECORDS, COLUMNS };
    tum_sql_array columns[COLUMNS] = {0};
    for (uint32_t i = 0; i < count; i++) {
        tum_sql_add_int(&columns[WORLDS], rows[i].fence.world);
        tum_sql_add_int(&columns[EPOCHS], rows[i].fence.epoch);
        tum_sql_add_int(&columns[SEQUENCES], rows[i].sequence);
        tum_sql_add_bytes(&columns[RECORDS], rows[i].records);
    }
    PGresult *locked =
        tum_query(database, fault, append_sql, tum_sql_ints(&columns[WORLDS]), tum_sql_ints(&columns[EPOCHS]),
                  tum_sql_ints(&columns[SEQUENCES]), tum_sql_byte_strings(&columns[RECORDS]));
    for (uint32_t i = 0; i < COLUMNS; i++) tum_writer_free(&columns[i].bytes);

    if (locked) mark_stored_rows(locked, rows, count);
    return tum_succeeded(locked);
}

static const char checkpoint_sql[] =
    "WITH locked AS MATERIALIZED (SELECT id FROM tumble_worlds WHERE id = $1 AND epoch = $2 FOR SHARE),"
    "stored AS ("
    "  INSERT INTO tumble_checkpoints (world, number, part, sequence, journal_bytes, size, tick, reason, version, "
    "state)"
    "  SELECT id, $3, $4, $5, $6, $7, $8, $9, $10, $11 FROM locked"
    "  ON CONFLICT DO NOTHING)"
    "SELECT id FROM locked";

tum_write_outcome tum_write_checkpoint(tum_database *database, tum_fence fence, tum_history_position position,
                                       const tum_checkpoint *checkpoint, tum_fault *fault) {
    const tum_segment_label *label = &checkpoint->label;
    size_t end = checkpoint->size;
    while (end) {
        size_t part = (end - 1) / PART_BYTES;
        size_t start = part * PART_BYTES;
        tum_bytes bytes = {.data = (const uint8_t *)checkpoint->state + start, .size = end - start};
        PGresult *locked =
            tum_query(database, fault, checkpoint_sql, tum_sql_int(fence.world), tum_sql_int(fence.epoch),
                      tum_sql_int(position.checkpoint), tum_sql_int(part), tum_sql_int(position.sequence),
                      tum_sql_int(position.journal_bytes), tum_sql_int(checkpoint->size), tum_sql_int(label->tick),
                      tum_sql_int(label->reason), tum_sql_text(label->version.text), tum_sql_bytes(bytes));
        if (!locked) return TUM_WRITE_FAILED;

        bool is_stored = PQntuples(locked);
        PQclear(locked);
        if (!is_stored) return TUM_FENCED_OUT;
        end = start;
    }
    return TUM_WRITTEN;
}

// It never touches the newest whole checkpoint or what follows it, so it needs no fence.
static const char prune_sql[] =
    "WITH whole AS ("
    "  SELECT number, sequence, row_number() OVER newest_first - 1 AS age,"
    "         sum(size) OVER newest_first - first_value(size) OVER newest_first"
    "         + first_value(journal_bytes) OVER newest_first - journal_bytes AS bytes"
    "  FROM tumble_checkpoints WHERE world = $1 AND part = 0"
    "  WINDOW newest_first AS (ORDER BY number DESC)),"
    "oldest AS (SELECT min(number) AS number, min(sequence) AS sequence FROM whole WHERE age <= $2 AND bytes <= $3),"
    "checkpoints AS (DELETE FROM tumble_checkpoints WHERE world = $1 AND number < (SELECT number FROM oldest))"
    "DELETE FROM tumble_batches WHERE world = $1 AND sequence <= (SELECT sequence FROM oldest)";

bool tum_prune_history(tum_database *database, uint64_t world, uint64_t max_bytes, tum_fault *fault) {
    return tum_succeeded(tum_query(database, fault, prune_sql, tum_sql_int(world), tum_sql_int(MAX_OLDER_SEGMENTS),
                                   tum_sql_int(max_bytes)));
}

static const char sweep_sql[] = "WITH gone AS MATERIALIZED ("
                                "  SELECT id FROM tumble_worlds w"
                                "  WHERE name IS NULL"
                                "    AND (NOT EXISTS (SELECT FROM tumble_nodes WHERE id = w.owner)"
                                "         OR (state = 'making' AND created_at < now() - interval '1 hour'))"
                                "  LIMIT $1 FOR UPDATE SKIP LOCKED),"
                                "checkpoints AS (DELETE FROM tumble_checkpoints WHERE world = ANY(ARRAY(TABLE gone))),"
                                "batches AS (DELETE FROM tumble_batches WHERE world = ANY(ARRAY(TABLE gone)))"
                                "DELETE FROM tumble_worlds WHERE id = ANY(ARRAY(TABLE gone)) RETURNING id";

bool tum_sweep_worlds(tum_database *database, tum_fault *fault) {
    for (;;) {
        PGresult *gone = tum_query(database, fault, sweep_sql, tum_sql_int(SWEPT_AT_ONCE));
        if (!gone || PQntuples(gone) < SWEPT_AT_ONCE) return tum_succeeded(gone);
        PQclear(gone);
    }
}

// ---- Reading

// The last three columns are the same in each row, and give the end of the newest segment.
static const char segments_sql[] =
    "WITH whole AS MATERIALIZED ("
    "  SELECT number, sequence, journal_bytes, size, tick, reason, version"
    "  FROM tumble_checkpoints WHERE world = $1 AND part = 0),"
    "tail AS ("
    "  SELECT max(sequence), sum(octet_length(records) + $2)::bigint FROM tumble_batches"
    "  WHERE world = $1 AND sequence > (SELECT max(sequence) FROM whole))"
    "SELECT whole.*, (SELECT max(number) FROM tumble_checkpoints WHERE world = $1), tail.* FROM whole, tail "
    "ORDER BY number";

bool tum_list_stored_segments(tum_database *database, uint64_t world, const char *name, tum_stored_segments *segments,
                              tum_fault *fault) {
    PGresult *rows = tum_query(database, fault, segments_sql, tum_sql_int(world), tum_sql_int(TUM_BATCH_ROW_BYTES));
    if (!rows) return false;

    FOR_EACH_ROW(row, rows) {
        tum_stored_segment stored = {.world = world};
        tum_name_copy(&stored.label.world, tum_text_of(name));
        stored.start.checkpoint = tum_next_int(&row);
        stored.start.sequence = tum_next_int(&row);
        stored.start.journal_bytes = tum_next_int(&row);
        stored.state_bytes = tum_next_int(&row);
        stored.label.tick = tum_next_int(&row);
        stored.label.reason = (uint32_t)tum_next_int(&row);
        tum_next_text(&row, stored.label.version.text, sizeof stored.label.version.text);

        stored.end.checkpoint = tum_next_int(&row);
        uint64_t last_sequence = tum_next_int(&row);
        stored.end.sequence = last_sequence ? last_sequence : stored.start.sequence;
        stored.end.journal_bytes = stored.start.journal_bytes + tum_next_int(&row);
        if (segments->count) segments->items[segments->count - 1].end = stored.start;
        array_push(segments, stored);
    }
    PQclear(rows);
    return segments->count || tum_refuse(fault, TUM_CODE_NOT_FOUND, "the database has no checkpoint of the world %s",
                                         tum_quote(tum_text_of(name)).text);
}

// libpq has it in its buffer and in its result, before it is copied.
uint64_t tum_bytes_to_read_segment(const tum_stored_segment *stored) {
    return 3 * (stored->state_bytes + stored->end.journal_bytes - stored->start.journal_bytes);
}

static size_t total_bytes(const PGresult *rows) {
    size_t total = 0;
    FOR_EACH_ROW(row, rows) total += tum_next_bytes(&row).size;
    return total;
}

static tum_bytes append_to_data(tum_segment *segment, tum_bytes bytes) {
    uint8_t *place = segment->data + segment->valid_bytes;
    memcpy(place, bytes.data, bytes.size);
    segment->valid_bytes += bytes.size;
    return (tum_bytes){.data = place, .size = bytes.size};
}

static bool assemble(const tum_stored_segment *stored, const PGresult *parts, const PGresult *batches,
                     tum_segment *segment, tum_fault *fault) {
    uint64_t missing = stored->end.sequence - stored->start.sequence - (uint64_t)PQntuples(batches);
    if (missing)
        return tum_refuse(fault, TUM_CODE_NOT_FOUND, "%s lacks %" PRIu64 " batches of its journal", segment->source,
                          missing);
    if (total_bytes(parts) != stored->state_bytes)
        return tum_refuse(fault, TUM_CODE_NOT_FOUND, "%s lacks a part of its saved state", segment->source);

    segment->data = malloc(stored->state_bytes + total_bytes(batches));
    if (!segment->data) return tum_refuse(fault, TUM_CODE_LIMIT, "the system refused memory for %s", segment->source);
    FOR_EACH_ROW(row, parts) append_to_data(segment, tum_next_bytes(&row));
    segment->state = (tum_bytes){.data = segment->data, .size = stored->state_bytes};
    FOR_EACH_ROW(row, batches) array_push(&segment->frames, append_to_data(segment, tum_next_bytes(&row)));
    return true;
}

bool tum_read_stored_segment(tum_database *database, const tum_stored_segment *stored, tum_segment *segment,
                             tum_fault *fault) {
    *segment = (tum_segment){.label = stored->label};
    snprintf(segment->source, sizeof segment->source, "checkpoint %" PRIu64 " of the world %s",
             stored->start.checkpoint, tum_quote(tum_text_of(stored->label.world.text)).text);

    PGresult *parts = tum_query(database, fault,
                                "SELECT state FROM tumble_checkpoints WHERE world = $1 AND number = $2 ORDER BY part",
                                tum_sql_int(stored->world), tum_sql_int(stored->start.checkpoint));
    if (!parts) return false;
    PGresult *batches = tum_query(
        database, fault,
        "SELECT records FROM tumble_batches WHERE world = $1 AND sequence > $2 AND sequence <= $3 ORDER BY sequence",
        tum_sql_int(stored->world), tum_sql_int(stored->start.sequence), tum_sql_int(stored->end.sequence));

    bool is_read = batches && assemble(stored, parts, batches, segment, fault);
    PQclear(parts);
    PQclear(batches);
    return is_read;
}
