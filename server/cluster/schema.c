#include "server/cluster/schema.h"

#include <inttypes.h>
#include <stdio.h>

// Each takes the schema from the version that is its index to the next. Only ever add to the list. Older nodes go on
// running during an upgrade, so a migration must leave their statements working, or else raise `oldest_reader`.
static const char *const migrations[] = {
    // One row for each incarnation. Its lease covers all its worlds, so one update renews them all.
    "CREATE TABLE tumble_nodes ("
    "  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
    "  address text NOT NULL UNIQUE,"
    "  http text NOT NULL,"
    "  application text NOT NULL," // the application_name of its connections
    "  version text NOT NULL,"
    "  format bigint NOT NULL,"
    "  threads bigint NOT NULL,"
    "  max_worlds bigint NOT NULL,"
    "  lease_until timestamptz NOT NULL,"
    "  draining boolean NOT NULL,"
    "  load float8 NOT NULL DEFAULT 0,"
    "  memory float8 NOT NULL DEFAULT 0,"
    "  memory_limit bigint NOT NULL DEFAULT 0,"
    // For world.list: one item in each for every world that it runs.
    "  worlds bigint[] NOT NULL DEFAULT '{}',"
    "  ticks bigint[] NOT NULL DEFAULT '{}',"
    "  bodies bigint[] NOT NULL DEFAULT '{}',"
    "  clients bigint[] NOT NULL DEFAULT '{}');"

    "CREATE TABLE tumble_worlds ("
    "  id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,"
    "  name text UNIQUE," // NULL while it is being made, and once it is destroyed
    "  state text NOT NULL CHECK (state IN ('making', 'loading', 'running', 'aside', 'destroyed')),"
    "  format bigint NOT NULL,"
    "  owner bigint,"                    // a node's id; if there is no such node, the world is an orphan
    "  epoch bigint NOT NULL DEFAULT 1," // rises with each owner and each load, and fences every write
    "  target bigint,"                   // the node that the owner is to hand it to
    "  handed_by bigint,"                // the node that waits to hear that it runs
    "  tick bigint NOT NULL DEFAULT 0,"  // this and the next are as when it was last loaded
    "  bodies bigint NOT NULL DEFAULT 0,"
    "  created_at timestamptz NOT NULL DEFAULT now(),"
    "  failing_over boolean NOT NULL DEFAULT false,"
    "  failovers bigint NOT NULL DEFAULT 0," // in quick succession
    "  failed_over_at timestamptz,"
    "  refusals bigint NOT NULL DEFAULT 0," // by nodes that could not load it, since it last ran
    "  refused_by bigint,"
    "  failure text,"
    "  retry_at timestamptz NOT NULL DEFAULT now());"
    "CREATE INDEX ON tumble_worlds (owner);"

    // A saved state is stored in parts, with part 0 last. It counts only once that is there.
    "CREATE TABLE tumble_checkpoints ("
    "  world bigint NOT NULL,"
    "  number bigint NOT NULL,"
    "  part bigint NOT NULL,"
    "  sequence bigint NOT NULL,"      // of the last batch before it
    "  journal_bytes bigint NOT NULL," // of all the world's batches before it, pruned or not
    "  size bigint NOT NULL,"          // of all its parts
    "  tick bigint NOT NULL,"
    "  reason bigint NOT NULL,"
    "  version text NOT NULL,"
    "  state bytea NOT NULL,"
    "  PRIMARY KEY (world, number, part));"
    // Saved states hardly compress.
    "ALTER TABLE tumble_checkpoints ALTER state SET STORAGE EXTERNAL;"

    "CREATE TABLE tumble_secrets (name text PRIMARY KEY, secret bytea NOT NULL);"

    "CREATE TABLE tumble_batches ("
    "  world bigint NOT NULL,"
    "  sequence bigint NOT NULL," // from 1, with no gaps
    "  records bytea NOT NULL,"
    "  PRIMARY KEY (world, sequence));",

    "CREATE TABLE tumble_bans ("
    "  id bigint GENERATED ALWAYS AS IDENTITY," // new with each change, by which nodes notice it
    "  world text NOT NULL,"                    // empty for all
    "  player text NOT NULL,"
    "  reason text NOT NULL,"
    "  until timestamptz NOT NULL,"
    "  PRIMARY KEY (world, player));"

    // One row for each node that a client.list or client.kick waits for: see client_orders.h.
    "CREATE SEQUENCE tumble_client_order_ids;"
    "CREATE TABLE tumble_client_orders ("
    "  id bigint NOT NULL,"
    "  node bigint NOT NULL,"
    "  world text NOT NULL," // this and the next four are a tum_client_order
    "  player text NOT NULL,"
    "  client bigint NOT NULL,"
    "  kicks boolean NOT NULL,"
    "  reason text NOT NULL,"
    "  answer bytea," // the connections that matched
    "  placed_at timestamptz NOT NULL DEFAULT now(),"
    "  PRIMARY KEY (id, node));",
};

enum { SCHEMA_VERSION = TUM_COUNT_OF(migrations) };

// One statement, so that a node that freezes can't keep the lock, and one that dies leaves nothing half made. The
// lock's key is "tumble" in ASCII.
#define MIGRATION_SQL                                                                                                  \
    "DO $migration$ BEGIN"                                                                                             \
    "  PERFORM pg_advisory_xact_lock(x'74756d626c65'::bigint);"                                                        \
    "  IF to_regclass('tumble_schema') IS NULL THEN"                                                                   \
    "    CREATE TABLE tumble_schema (version bigint NOT NULL, oldest_reader bigint NOT NULL);"                         \
    "    INSERT INTO tumble_schema VALUES (0, 1);"                                                                     \
    "  END IF;"                                                                                                        \
    "  IF (SELECT version FROM tumble_schema) = %u THEN"                                                               \
    "    %s"                                                                                                           \
    "    UPDATE tumble_schema SET version = version + 1;"                                                              \
    "  END IF;"                                                                                                        \
    "END $migration$"

bool tum_migrate_schema(tum_database *database, tum_fault *fault) {
    for (uint32_t from = 0; from < SCHEMA_VERSION; from++) {
        char *sql = NULL;
        if (asprintf(&sql, MIGRATION_SQL, from, migrations[from]) < 0) abort();
        bool is_done = tum_succeeded(tum_run_sql(database, fault, sql, NULL, 0));
        free(sql);
        if (!is_done) return false;
    }
    return tum_check_schema(database, fault);
}

bool tum_check_schema(tum_database *database, tum_fault *fault) {
    static const char undefined_table[] = "42P01";
    PGresult *rows =
        tum_run_sql(database, fault, "SELECT max(version), max(oldest_reader) FROM tumble_schema", NULL, 0);
    if (!rows && !strcmp(database->sql_state, undefined_table))
        return tum_refuse(fault, TUM_CODE_NOT_FOUND,
                          "the database holds no cluster; want what `serve` was given as --cluster");
    if (!rows) return false;

    tum_sql_row row = {.rows = rows};
    uint64_t version = tum_next_int(&row);
    uint64_t oldest_reader = tum_next_int(&row);
    PQclear(rows);
    if (version >= SCHEMA_VERSION && oldest_reader <= SCHEMA_VERSION) return true;
    return tum_refuse(fault, TUM_CODE_UNAVAILABLE,
                      "the database's schema has version %" PRIu64
                      ", and this program's has %d; use the version of Tumble that its nodes run",
                      version, SCHEMA_VERSION);
}
