// The cluster's tables. schema.c describes each column.
#pragma once
#include "server/cluster/database.h"

// What a node must understand to take a world: the format of saved states, and the journal's commands. Raise it with
// either. A node stamps it on each world that it runs, and is given none that has a higher one.
enum { TUM_WORLD_FORMAT = 2 };

// Makes the tables, or brings them up to date. Any number of nodes may do so at once.
bool tum_migrate_schema(tum_database *database, tum_fault *fault);
// Changes nothing. Refuses a database that has no cluster, or one whose tables this version can't use.
bool tum_check_schema(tum_database *database, tum_fault *fault);
