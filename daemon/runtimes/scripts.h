/* The script of a shell, Perl, Ruby, PHP or Python, and the application in a worker's title. A word
 * is taken only where it cannot be an argument or code, which must never be stored. */
#pragma once

#include "base/text.h"

/* From a command line, ended by NULL: the script, borrowed; or NULL. */
const char *script_of_arguments(char *const *arguments);

/* Whether a program, by its name, is a shell. Those do not rewrite their titles. */
bool name_is_of_shell(const char *name);

/* From what a process has written over its first argument; empty if that names no application. */
struct text application_of_title(const char *title);
