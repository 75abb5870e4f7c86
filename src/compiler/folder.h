/* Folders: private temporary ones, and writing into those that may not exist yet. */
#pragma once

#include "base/arena.h"
#include "base/held.h"

/* A new folder that only this user can enter. It goes, with its contents, when the arena does. */
const char *temporary_folder(Arena *arena);

/* Makes a folder and its missing parents. Sets errno. */
bool make_folders(Arena *arena, const char *path, unsigned mode);

/* Writes `folder`/`name`, making folders on the way. Not atomic. */
void write_into(Arena *arena, const char *folder, const char *name, const char *text);

/* A whole file, mapped for as long as the arena lasts. */
Bytes map_in(Arena *arena, const char *path);

/* An empty Held, which the arena releases unless it has been taken over by then. */
Held *held_in(Arena *arena);

/* The text of an errno. */
const char *error_text(Arena *arena, int number);
