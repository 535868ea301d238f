// tumble-cli: calls one method, or watches a world.
#include "clients/c/internal.h"
#include "clients/cli/json.h"
#include "clients/cli/scene.h"
#include "clients/cli/tool.h"
#include "clients/cli/watch.h"

static const char usage[] =
    "Usage: tumble-cli [FLAG...] METHOD [JSON]\n"
    "       tumble-cli [FLAG...] watch [JSON]\n"
    "\n"
    "Calls one method of a Tumble server and prints its result as JSON. `watch` subscribes and prints\n"
    "each snapshot on a line. JSON is the params: an object, @FILE to read one, or - for stdin.\n"
    "Bytes are written {\"$base64\": \"...\"}.\n"
    "\n"
    "  tumble-cli world.info\n"
    "  tumble-cli body.impulse '{\"body\": \"crate\", \"impulse\": [0, 500, 0]}'\n"
    "  tumble-cli watch '{\"rate\": 5}' --count 10\n"
    "  tumble-cli world.create --scene yard.json --name yard\n"
    "\n"
    "  --scene FILE        send a scene file's keys as params, with the models that it names\n"
    "  --name NAME         the param `name`\n"
    "  --count N           stop watching after N snapshots\n"
    "  --seconds S         stop watching after S seconds\n"
    "  --timeout S         give up on connecting or on the call (default: 10 s to connect, then no limit)\n"
    "  --silence S         give up on a server that is silent for S seconds; a busy one is not (default 10)\n";

enum { FLAG_COUNT = TUM_FLAG_OWN, FLAG_SECONDS, FLAG_TIMEOUT, FLAG_SILENCE, FLAG_SCENE, FLAG_NAME };
enum { MAX_JSON_BYTES = 512 << 20 };

static const struct option flags[] = {
    {"count", required_argument, NULL, FLAG_COUNT},
    {"seconds", required_argument, NULL, FLAG_SECONDS},
    {"timeout", required_argument, NULL, FLAG_TIMEOUT},
    {"silence", required_argument, NULL, FLAG_SILENCE},
    {"scene", required_argument, NULL, FLAG_SCENE},
    {"name", required_argument, NULL, FLAG_NAME},
    TUM_SHARED_FLAGS,
    {0},
};

static json_t *read_json(const char *argument) {
    const char *path = NULL; // unless the argument names a file, it is the JSON itself
    if (argument[0] == '@') path = argument + 1;
    if (!strcmp(argument, "-")) path = argument;

    tum_writer file = path ? tum_read_text(path, MAX_JSON_BYTES) : (tum_writer){0};
    tum_client_error error;
    json_t *params = tum_json_load(path ? (const char *)file.data : argument, &error);
    tum_writer_free(&file);
    if (!params) tum_exit(TUM_EXIT_USAGE, "%s: %s", path ? path : "params", error.message);
    return params;
}

// Any of these may be NULL.
static tum_data *read_params(const char *argument, const char *scene, const char *name) {
    if (!argument && !scene && !name) return NULL;
    json_t *keys = argument ? read_json(argument) : json_object();
    if (name && json_object_set_new(keys, "name", json_string(name))) tum_exit(TUM_EXIT_USAGE, "--name: want UTF-8");
    if (scene) tum_add_scene(keys, scene);

    tum_client_error error;
    tum_data *params = tum_json_to_params(keys, &error);
    json_decref(keys);
    if (!params) tum_exit(TUM_EXIT_USAGE, "%s: %s", scene ? scene : "params", error.message);
    return params;
}

static int call(const tum_client_options *options, double silence_s, const char *method, const tum_data *params) {
    tum_client_error error;
    // On a cluster, these must work even while the default world has no node.
    bool needs_no_world = tum_is_cluster_method(method) || tum_data_get(params, "world");
    tum_client *client =
        needs_no_world ? tum_client_connect_to_any_node(options, &error) : tum_client_connect(options, &error);
    if (!client) return tum_explain_no_connection(&error);
    if (silence_s) tum_client_set_silence_timeout(client, silence_s);

    const tum_data *result = tum_client_call(client, method, "%p", (const void *)params);
    if (result) {
        tum_json_print(stdout, result);
        putchar('\n');
    } else {
        tum_warn("%s: %s", tum_client_last_error(client)->code, tum_client_last_error(client)->message);
    }
    int status = result ? 0 : TUM_EXIT_FAILED;
    tum_client_close(client);
    return status;
}

int main(int argc, char **argv) {
    tum_client_options options = {0};
    uint32_t count = 0;
    double seconds = 0;
    double silence_s = 0;
    const char *scene = NULL;
    const char *name = NULL;
    for (const struct option *flag; (flag = tum_next_flag(argc, argv, flags, usage, &options));) {
        if (flag->val == FLAG_COUNT) count = tum_flag_count(flag, 1, UINT32_MAX);
        if (flag->val == FLAG_SECONDS) seconds = tum_flag_number(flag, 0.001, 1e9);
        if (flag->val == FLAG_TIMEOUT) options.timeout_s = tum_flag_number(flag, 0.001, 1e9);
        if (flag->val == FLAG_SILENCE) silence_s = tum_flag_number(flag, 2, 1e9);
        if (flag->val == FLAG_SCENE) scene = optarg;
        if (flag->val == FLAG_NAME) name = optarg;
    }

    if (optind == argc) tum_exit(TUM_EXIT_USAGE, "name a method, such as world.info; see tumble-cli --help");
    if (argc - optind > 2) tum_exit(TUM_EXIT_USAGE, "too many arguments; put the JSON in single quotes");
    const char *method = argv[optind];
    bool watches = !strcmp(method, "watch");
    if (!watches && (count || seconds)) tum_exit(TUM_EXIT_USAGE, "--count and --seconds are for `watch`");

    tum_data *params = read_params(argv[optind + 1], scene, name);
    int status =
        watches ? tum_watch(options, silence_s, params, count, seconds) : call(&options, silence_s, method, params);
    free(params);
    return tum_finish_output(status);
}
