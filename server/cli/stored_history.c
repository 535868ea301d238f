#include "server/cli/stored_history.h"

#include <errno.h>
#include <stdio.h>

#include "server/cli/options.h"
#include "server/cluster/schema.h"
#include "server/hosting/host.h"

enum { DATABASE_TIMEOUT_SECONDS = 60 };

// ---- Choosing the world

typedef struct {
    const char *given; // or NULL
    uint32_t count;    // of the worlds that there are
    char others[512];
} world_choice;

static const char *wanted_world(const world_choice *choice) { return choice->given ? choice->given : TUM_MAIN_WORLD; }

static bool is_chosen(world_choice *choice, const char *world) {
    if (!strcmp(world, wanted_world(choice)) || (!choice->given && choice->count == 1)) return true;

    size_t used = strlen(choice->others);
    tum_quoted name = tum_quote(tum_text_of(world));
    if (used + strlen(name.text) + 2 < sizeof choice->others)
        snprintf(choice->others + used, sizeof choice->others - used, "%s%s", used ? ", " : "", name.text);
    return false;
}

static int refuse_choice(const world_choice *choice, const char *place, const char *flag) {
    if (!choice->count)
        return tum_print_error(TUM_EXIT_USAGE, "%s holds no worlds; want what `serve` was given as %s", place, flag);
    return tum_print_error(TUM_EXIT_USAGE, "%s holds no world %s; choose with --world among %s", place,
                           tum_quote(tum_text_of(wanted_world(choice))).text, choice->others);
}

// ---- A directory

// If two have one name, it chooses the newer.
static int choose_folder(tum_stored_history *history, const char *directory, const tum_listing *folders,
                         const char *world) {
    world_choice choice = {.given = world, .count = folders->count};
    tum_fault damage = {0};
    for (uint32_t i = folders->count; i-- > 0;) {
        history->folder = tum_path_of("%s/%s", directory, folders->items[i].name);
        history->files.count = 0;
        if (!tum_list_segments(history->folder.text, &history->files, &damage)) continue;
        history->count = history->files.count;

        tum_segment_label newest;
        if (tum_read_history_label(history, history->count - 1, &newest, &damage) &&
            is_chosen(&choice, newest.world.text))
            return TUM_EXIT_DONE;
    }
    return damage.code ? tum_print_error(TUM_EXIT_FAILED, "%s", damage.message)
                       : refuse_choice(&choice, directory, "--data");
}

int tum_open_history_in_directory(tum_stored_history *history, const char *directory, const char *world) {
    tum_listing folders = {0};
    int status = tum_list_numbered(directory, TUM_WORLD_SUFFIX, &folders)
                     ? choose_folder(history, directory, &folders, world)
                     : tum_print_error(TUM_EXIT_USAGE, "%s: %s", directory, strerror(errno));
    array_free(&folders);
    return status;
}

// ---- A cluster

static int choose_row(tum_stored_history *history, const PGresult *worlds, const char *world) {
    world_choice choice = {.given = world, .count = (uint32_t)PQntuples(worlds)};
    FOR_EACH_ROW(row, worlds) {
        uint64_t id = tum_next_int(&row);
        tum_name name;
        tum_next_text(&row, name.text, sizeof name.text);
        if (!is_chosen(&choice, name.text)) continue;

        tum_fault fault;
        if (!tum_list_stored_segments(&history->database, id, name.text, &history->rows, &fault))
            return tum_print_error(TUM_EXIT_FAILED, "%s", fault.message);
        history->count = history->rows.count;
        return TUM_EXIT_DONE;
    }
    return refuse_choice(&choice, "the cluster", "--cluster");
}

// One snapshot serves the whole replay, so the world's node may go on appending and pruning.
int tum_open_history_in_cluster(tum_stored_history *history, const char *url, const char *world) {
    tum_fault fault;
    tum_database *database = &history->database;
    database->options = &history->options;
    if (!tum_database_options_init(&history->options, url, DATABASE_TIMEOUT_SECONDS, &fault))
        return tum_print_error(TUM_EXIT_USAGE, "%s", fault.message);

    bool is_ready =
        tum_check_schema(database, &fault) &&
        tum_succeeded(tum_run_sql(database, &fault, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", NULL, 0));
    PGresult *worlds =
        is_ready ? tum_run_sql(database, &fault,
                               "SELECT id, name FROM tumble_worlds WHERE name IS NOT NULL ORDER BY id", NULL, 0)
                 : NULL;
    if (!worlds)
        return tum_print_error(fault.code == TUM_CODE_NOT_FOUND ? TUM_EXIT_USAGE : TUM_EXIT_FAILED, "%s",
                               fault.message);

    int status = choose_row(history, worlds, world);
    PQclear(worlds);
    return status;
}

// ---- Either

bool tum_read_history_label(tum_stored_history *history, uint32_t index, tum_segment_label *label, tum_fault *fault) {
    if (!history->rows.count)
        return tum_segment_read_label(label, &tum_real_disk, history->folder.text, history->files.items[index].name,
                                      fault);
    *label = history->rows.items[index].label;
    return true;
}

bool tum_read_history_segment(tum_stored_history *history, uint32_t index, tum_segment *segment, tum_fault *fault) {
    if (history->rows.count)
        return tum_read_stored_segment(&history->database, &history->rows.items[index], segment, fault);
    return tum_segment_read(segment, &tum_real_disk, history->folder.text, history->files.items[index].name, UINT64_MAX,
                            fault);
}

void tum_close_history(tum_stored_history *history) {
    array_free(&history->files);
    array_free(&history->rows);
    tum_database_close(&history->database);
    tum_database_options_free(&history->options);
}
