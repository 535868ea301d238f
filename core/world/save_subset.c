// Partial states. They have the sections of a saved state, and are read by the same code: docs/saved-state.md has the
// differences. Each list keeps the order that it has in the world, since the solver's results depend on that.
#include "core/world/save.h"

// A path with more is left out, and its body keeps its velocity.
enum { MAX_PATH_KEYS = 256 };
// Of one body or joint.
enum { MAX_INPUTS = 256 };

struct tum_subset_index {
    const tum_world *world;
    uint32_t *active_places; // by pair, for those that are active
    tum_ranking pushes;      // places in their list, by body id
    tum_ranking drives;      // likewise, by joint id
};

tum_subset_index *tum_index_for_subsets(tum_world *world) {
    tum_update_trees(&world->broad);
    tum_subset_index *index = tum_alloc(1, sizeof *index);
    index->world = world;
    index->active_places = tum_alloc_uninitialized(world->pairs.all.count * sizeof *index->active_places);
    for (uint32_t i = 0; i < world->pairs.active.count; i++) index->active_places[world->pairs.active.items[i]] = i;

    for (uint32_t i = 0; i < world->pushes.held.count; i++) {
        const tum_held_push *held = &world->pushes.held.items[i];
        if (!held->ended) array_push(&index->pushes, (tum_ranked){.rank = held->push.body, .item = i});
    }
    for (uint32_t i = 0; i < world->joint_drives.held.count; i++) {
        const tum_joint_drive_entry *drive = &world->joint_drives.held.items[i];
        if (!drive->ended) array_push(&index->drives, (tum_ranked){.rank = drive->joint, .item = i});
    }
    tum_sort_ranking(&index->pushes);
    tum_sort_ranking(&index->drives);
    return index;
}

void tum_subset_index_free(tum_subset_index *index) {
    if (!index) return;
    free(index->active_places);
    array_free(&index->pushes);
    array_free(&index->drives);
    free(index);
}

typedef struct {
    tum_archive *archive;
    const tum_world *world;
    const tum_subset_index *index;
    tum_subset subset;
    tum_ranking bodies; // indices, by id
    tum_ranking joints; // likewise
    tum_ranking list;   // of the section that is being written
} subset_writer;

static const tum_body *body_at(const subset_writer *writer, uint32_t index) {
    return tum_body_at(&writer->world->bodies, index);
}

// Adds a place in one of the world's own lists, unless it is TUM_NONE.
static void add_place(subset_writer *writer, uint32_t place) {
    if (place != TUM_NONE) array_push(&writer->list, (tum_ranked){.rank = place, .item = place});
}

// Sorts the list and writes its length.
static void begin_list(subset_writer *writer) {
    tum_sort_ranking(&writer->list);
    tum_archive_u32(writer->archive, &writer->list.count);
}

// ---- Shapes and bodies

static void write_shapes(subset_writer *writer) {
    const tum_catalog *catalog = &writer->world->catalog;
    tum_table is_solid = {0}; // by place in the catalog
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        const tum_body_def *def = &body_at(writer, writer->bodies.items[i].item)->props->def;
        uint32_t place = (uint32_t)(tum_catalog_find(catalog, def->shape_name) - catalog->entries.items);
        uint32_t was_solid = tum_table_find(&is_solid, place);
        if (was_solid == TUM_NONE) add_place(writer, place);
        tum_table_remove(&is_solid, place, was_solid);
        tum_table_add(&is_solid, place, was_solid == true || tum_needs_solid(def));
    }

    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++) {
        tum_catalog_entry entry = catalog->entries.items[writer->list.items[i].item];
        bool solid = tum_table_find(&is_solid, writer->list.items[i].item);
        tum_archive_text(writer->archive, &entry.name, TUM_MAX_NAME_BYTES);
        tum_archive_u64(writer->archive, &entry.hash);
        tum_archive_bool(writer->archive, &solid);
    }
    tum_table_free(&is_solid);
}

// Returns whether `find` has them all.
static bool read_shapes(tum_archive *archive, tum_catalog *catalog, tum_shape_finder *find, void *context) {
    bool has_all = true;
    uint32_t count;
    tum_archive_count(archive, &count, 14);
    for (uint32_t i = 0; i < count && tum_archive_ok(archive); i++) {
        char *name;
        uint64_t hash;
        bool solid;
        tum_archive_text(archive, &name, TUM_MAX_NAME_BYTES);
        tum_archive_u64(archive, &hash);
        tum_archive_bool(archive, &solid);
        bool sound = name && name[0] && !tum_catalog_find(catalog, name);
        tum_shape *shape = NULL;
        if (tum_archive_require(archive, sound, "a shape has no name, or is there twice") && name)
            shape = find(context, name, hash, solid);
        has_all &= shape != NULL;
        if (shape)
            tum_catalog_add(catalog, name, tum_shape_retain(shape), hash);
        else
            free(name);
    }
    return has_all;
}

static void write_bodies(subset_writer *writer) {
    tum_body_listing listing = {.subset = &writer->subset};
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        uint32_t index = writer->bodies.items[i].item;
        // Those that are not awake rank last, and stay in the order of their ids.
        uint32_t slot = tum_role_in(&writer->subset, index) == TUM_HELD_STILL ? TUM_NONE : body_at(writer, index)->slot;
        array_push(&writer->list, (tum_ranked){.rank = slot, .item = index});
    }
    tum_sort_ranking(&writer->list);
    for (uint32_t i = 0; i < writer->list.count; i++) array_push(&listing.order, writer->list.items[i].item);
    tum_archive_bodies(writer->archive, (tum_world *)writer->world, &listing);
    tum_body_listing_free(&listing);
}

// Of the groups, only the bodies that don't collide with each other: each with its group's first id.
static void write_collision_groups(subset_writer *writer) {
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        tum_id id = writer->bodies.items[i].rank;
        const tum_group *group = tum_group_of(writer->world, id);
        if (group && !group->self_collide)
            array_push(&writer->list, (tum_ranked){.rank = id, .item = group->first_body});
    }
    begin_list(writer);
    tum_archive_bytes(writer->archive, writer->list.items, writer->list.count * sizeof *writer->list.items);
}

static void read_collision_groups(tum_archive *archive, tum_world *world) {
    tum_indices *groups = &world->bodies.collision_groups;
    uint32_t count, index;
    tum_archive_count(archive, &count, sizeof(tum_ranked));
    for (uint32_t i = 0; i < count && tum_archive_body_ref(archive, world, &index, false); i++) {
        while (groups->count <= index) array_push(groups, TUM_NONE);
        tum_archive_u32(archive, &groups->items[index]);
    }
}

// ---- Joints

static void add_joint(subset_writer *writer, tum_table *added, uint32_t index) {
    if (tum_table_find(added, index) != TUM_NONE) return;
    tum_table_add(added, index, 0);
    array_push(&writer->joints, (tum_ranked){.rank = tum_joint_at(&writer->world->joints, index)->id, .item = index});
}

static void choose_joints(subset_writer *writer) {
    const tum_joint_store *joints = &writer->world->joints;
    tum_table added = {0};
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        if (tum_role_in(&writer->subset, writer->bodies.items[i].item) != TUM_SIMULATED) continue;
        uint32_t edges = 0;
        FOR_EACH_JOINT(key, joints, body_at(writer, writer->bodies.items[i].item)) {
            if (++edges > TUM_SUBSET_EDGES) break;
            uint32_t other = EDGE_OTHER_BODY(joints->all.items, key);
            if (other == TUM_NONE || tum_role_in(&writer->subset, other) != TUM_LEFT_OUT)
                add_joint(writer, &added, tum_edge_index(key));
        }
    }

    for (uint32_t i = 0, count = writer->joints.count; i < count; i++) {
        uint32_t edges = 0;
        FOR_EACH_GEAR(key, joints, tum_joint_at(joints, writer->joints.items[i].item)) {
            if (++edges > TUM_SUBSET_EDGES) break;
            uint32_t partner = (uint32_t)(tum_geared_partner(joints, key) - joints->all.items);
            if (tum_table_find(&added, partner) != TUM_NONE) add_joint(writer, &added, tum_edge_index(key));
        }
    }
    tum_sort_ranking(&writer->joints);
    tum_table_free(&added);
}

// Where the inputs for one id are in a ranking of the index.
typedef struct {
    const tum_ranked *first, *end;
} input_range;

static input_range inputs_of(const tum_ranking *inputs, tum_id id) {
    if (!inputs->count) return (input_range){0};
    uint32_t first = tum_count_ranked_up_to(inputs, id - 1);
    uint32_t end = u32_min(tum_count_ranked_up_to(inputs, id), first + MAX_INPUTS);
    return (input_range){.first = inputs->items + first, .end = inputs->items + end};
}

// Whether an input is the player's. Only an owner's are capped, and they are its own whichever connection they came by.
static bool is_own_input(const subset_writer *writer, uint64_t sender, bool capped, const char *owner) {
    return capped ? tum_is_own(&writer->subset, owner) : sender && sender == writer->subset.query->sender;
}

// Others' inputs must not be replaced by the player's, so they keep a sender, but all the same one.
static uint64_t renumber_sender(uint64_t sender, bool is_own) {
    if (!sender) return 0;
    return is_own ? TUM_SUBSET_SENDER : TUM_SUBSET_SENDER + 1;
}

static bool is_own_drive(const subset_writer *writer, const tum_joint_drive_entry *drive) {
    const tum_joint_store *joints = &writer->world->joints;
    const char *owner = tum_joint_at(joints, tum_joint_index(joints, drive->joint))->owner;
    return is_own_input(writer, drive->sender, drive->capped, owner);
}

static void write_joints(subset_writer *writer) {
    const tum_joint_drive_entry *drives = writer->world->joint_drives.held.items;
    writer->list.count = 0;
    tum_archive_u32(writer->archive, &writer->joints.count);
    for (uint32_t i = 0; i < writer->joints.count; i++) {
        tum_joint joint = *tum_joint_at(&writer->world->joints, writer->joints.items[i].item);
        if (!tum_is_own(&writer->subset, joint.owner)) joint.owner = NULL;
        tum_archive_joint(writer->archive, writer->world, &joint);

        input_range range = inputs_of(&writer->index->drives, joint.id);
        for (const tum_ranked *input = range.first; input != range.end; input++)
            if (drives[input->item].started || is_own_drive(writer, &drives[input->item]))
                add_place(writer, input->item);
    }

    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++) {
        tum_joint_drive_entry drive = drives[writer->list.items[i].item];
        drive.sender = renumber_sender(drive.sender, is_own_drive(writer, &drive));
        tum_archive_drive(writer->archive, &drive);
    }
}

// ---- Pairs

// A pair, in the graph of which were made before which.
typedef struct {
    uint32_t index;
    uint32_t older[2];    // the next node in each body's list, or TUM_NONE
    uint32_t newer_count; // of the nodes that lead to it and have yet to be put in order
} pair_node;

typedef TUM_ARRAY(pair_node) pair_nodes;

static pair_nodes choose_pairs(const subset_writer *writer) {
    const tum_pair_store *pairs = &writer->world->pairs;
    pair_nodes nodes = {0};
    array_reserve(&nodes, TUM_MAX_SUBSET_BODIES);
    tum_table by_pair = {0};
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        if (tum_role_in(&writer->subset, writer->bodies.items[i].item) != TUM_SIMULATED) continue;
        uint32_t edges = 0;
        uint32_t newer = TUM_NONE; // an edge key, into `nodes`
        FOR_EACH_PAIR(key, pairs, body_at(writer, writer->bodies.items[i].item)) {
            if (++edges > TUM_SUBSET_EDGES) break;
            if (tum_role_in(&writer->subset, EDGE_OTHER_BODY(pairs->all.items, key)) == TUM_LEFT_OUT) continue;
            uint32_t node = tum_table_find(&by_pair, tum_edge_index(key));
            if (node == TUM_NONE) {
                node = nodes.count;
                tum_table_add(&by_pair, tum_edge_index(key), node);
                array_push(&nodes, (pair_node){.index = tum_edge_index(key), .older = {TUM_NONE, TUM_NONE}});
            }
            if (newer != TUM_NONE) {
                nodes.items[tum_edge_index(newer)].older[tum_edge_side(newer)] = node;
                nodes.items[node].newer_count++;
            }
            newer = tum_edge_key(node, tum_edge_side(key));
        }
    }
    tum_table_free(&by_pair);
    return nodes;
}

// Oldest first, by a topological sort (Kahn, 1962), so that each simulated body's list comes back as it was.
static void write_pairs(subset_writer *writer) {
    const tum_pair_store *pairs = &writer->world->pairs;
    pair_nodes nodes = choose_pairs(writer);
    tum_indices newest_first = {0};
    for (uint32_t i = 0; i < nodes.count; i++)
        if (!nodes.items[i].newer_count) array_push(&newest_first, i);
    for (uint32_t i = 0; i < newest_first.count; i++)
        for (int side = 0; side < 2; side++) {
            uint32_t older = nodes.items[newest_first.items[i]].older[side];
            if (older != TUM_NONE && !--nodes.items[older].newer_count) array_push(&newest_first, older);
        }
    assert(newest_first.count == nodes.count);

    writer->list.count = 0;
    tum_archive_u32(writer->archive, &newest_first.count);
    for (uint32_t number = 0; number < newest_first.count; number++) {
        uint32_t index = nodes.items[newest_first.items[newest_first.count - 1 - number]].index;
        const tum_pair *pair = tum_pair_at(pairs, index);
        tum_write_pair(writer->archive, pairs, pair, tum_body_id(writer->world, pair->body[0]),
                       tum_body_id(writer->world, pair->body[1]));
        if (pair->active)
            array_push(&writer->list, (tum_ranked){.rank = writer->index->active_places[index], .item = number});
    }
    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++) tum_archive_u32(writer->archive, &writer->list.items[i].item);
    array_free(&newest_first);
    array_free(&nodes);
}

// ---- What the controllers hold

static bool is_own_push(const subset_writer *writer, const tum_push *push) {
    const tum_label *label = body_at(writer, tum_body_index(&writer->world->bodies, push->body))->label;
    return is_own_input(writer, push->sender, push->capped, label ? label->owner : NULL);
}

static void write_pushes(subset_writer *writer) {
    const tum_held_push *pushes = writer->world->pushes.held.items;
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        if (tum_role_in(&writer->subset, writer->bodies.items[i].item) == TUM_HELD_STILL) continue;
        input_range range = inputs_of(&writer->index->pushes, writer->bodies.items[i].rank);
        for (const tum_ranked *input = range.first; input != range.end; input++)
            if (pushes[input->item].started || is_own_push(writer, &pushes[input->item].push))
                add_place(writer, input->item);
    }

    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++) {
        tum_held_push held = pushes[writer->list.items[i].item];
        bool is_own = is_own_push(writer, &held.push);
        held.push.sender = renumber_sender(held.push.sender, is_own);
        if (!is_own) held.push.key = NULL;
        tum_archive_push(writer->archive, &held);
    }
}

static void write_allowances(subset_writer *writer) {
    const tum_push_effects *effects = &writer->world->pushes.effects;
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        const tum_label *label = body_at(writer, writer->bodies.items[i].item)->label;
        if (label && tum_is_own(&writer->subset, label->owner))
            add_place(writer, tum_table_find(&effects->allowances_by_body, writer->bodies.items[i].rank));
    }
    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++)
        tum_archive_allowance(writer->archive, &effects->allowances.items[writer->list.items[i].item]);
}

static void write_joint_inputs(subset_writer *writer) {
    const tum_joint_inputs *inputs = &writer->world->joint_inputs;
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->joints.count; i++)
        add_place(writer, tum_table_find(&inputs->by_joint, writer->joints.items[i].rank));
    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++) {
        tum_joint_input input = inputs->list.items[writer->list.items[i].item];
        input.sender = renumber_sender(input.sender, input.sender == writer->subset.query->sender);
        tum_archive_joint_input(writer->archive, &input);
    }
}

static void write_characters_and_paths(subset_writer *writer) {
    const tum_paths *paths = &writer->world->paths;
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++) {
        tum_character *character = tum_find_character(&writer->world->characters, writer->bodies.items[i].rank);
        if (character) tum_archive_character(writer->archive, character);
        const tum_path_follower *follower = tum_find_follower(paths, writer->bodies.items[i].rank);
        if (follower && follower->path->count <= MAX_PATH_KEYS)
            add_place(writer, (uint32_t)(follower - paths->all.items));
    }
    begin_list(writer);
    for (uint32_t i = 0; i < writer->list.count; i++)
        tum_write_path(writer->archive, &paths->all.items[writer->list.items[i].item]);
}

static void write_vehicles(subset_writer *writer) {
    const tum_vehicles *vehicles = &writer->world->vehicles;
    writer->list.count = 0;
    for (uint32_t i = 0; i < writer->bodies.count; i++)
        add_place(writer, tum_table_find(&vehicles->by_id, writer->bodies.items[i].rank));
    tum_sort_ranking(&writer->list);
    for (uint32_t i = 0; i < writer->list.count; i++) {
        tum_vehicle *vehicle = vehicles->all.items[writer->list.items[i].item];
        tum_archive_u32(writer->archive, &vehicle->id);
        tum_archive_vehicle(writer->archive, vehicle);
    }
}

// ---- The whole

void tum_save_subset(tum_archive *archive, const tum_subset_index *index, const tum_subset_query *query) {
    subset_writer writer = {
        .archive = archive, .world = index->world, .index = index, .subset = tum_choose_subset(index->world, query)};
    for (uint32_t i = 0; i < writer.subset.bodies.count; i++) {
        uint32_t body = writer.subset.bodies.items[i];
        array_push(&writer.bodies, (tum_ranked){.rank = body_at(&writer, body)->id, .item = body});
    }
    tum_sort_ranking(&writer.bodies);
    choose_joints(&writer);

    archive->format = TUM_STATE_FORMAT;
    tum_archive_u32(archive, &archive->format);
    tum_archive_header(archive, (tum_world *)index->world, true);
    write_shapes(&writer);
    write_bodies(&writer);
    write_joints(&writer);
    write_collision_groups(&writer);
    write_pairs(&writer);
    write_pushes(&writer);
    write_allowances(&writer);
    write_joint_inputs(&writer);
    write_characters_and_paths(&writer);
    write_vehicles(&writer);

    tum_subset_free(&writer.subset);
    array_free(&writer.bodies);
    array_free(&writer.joints);
    array_free(&writer.list);
}

static bool read_subset(tum_archive *archive, tum_world *world, tum_shape_finder *find, void *context) {
    tum_archive_u32(archive, &archive->format);
    if (archive->format != TUM_STATE_FORMAT)
        return tum_fail(&archive->error, TUM_BAD_REQUEST, "state: it has format %u; this version predicts from %d",
                        archive->format, TUM_STATE_FORMAT);
    tum_archive_header(archive, world, true);
    if (!read_shapes(archive, &world->catalog, find, context) && tum_archive_ok(archive))
        return tum_fail(&archive->error, TUM_NOT_FOUND, "state: some of its shapes have not been loaded");
    tum_archive_bodies(archive, world, NULL);
    tum_archive_joints(archive, world);
    read_collision_groups(archive, world);
    tum_archive_pairs(archive, world, NULL);
    tum_archive_pushes(archive, world);
    tum_archive_characters(archive, world);
    tum_archive_paths(archive, world);
    tum_archive_vehicles(archive, world);
    return tum_archive_require(archive, archive->cursor == archive->size, "there are bytes after its end");
}

tum_world *tum_load_subset(const void *data, size_t size, tum_shape_finder *find, void *context, tum_error *error) {
    tum_world_config config = tum_default_world_config();
    tum_world *world = tum_world_create(&config);
    tum_archive archive = tum_archive_reader(data, size);
    if (read_subset(&archive, world, find, context)) return world;
    *error = archive.error;
    tum_world_destroy(world);
    return NULL;
}

bool tum_body_is_movable(const tum_world *world, tum_id id) {
    uint32_t index = tum_body_index(&world->bodies, id);
    if (index == TUM_NONE) return false;
    const tum_body *body = tum_body_at(&world->bodies, index);
    return !body->frozen && body->props->def.motion != TUM_STATIC;
}
