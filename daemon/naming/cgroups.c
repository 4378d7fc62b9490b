#include "naming/cgroups.h"

#include "base/memory.h"
#include "processes/container_files.h"

/* The types of unit that have processes. */
static const char *const unit_suffixes[] = {".service", ".scope", ".socket", ".mount", ".swap"};

/* The last component for which `match` gives something. */
static struct text innermost(const char *path, struct text (*match)(struct text component)) {
    struct text found = {"", 0};
    for (struct text rest = text_of(path); rest.length;) {
        struct text matched = match(text_take_until(&rest, '/'));
        if (matched.length)
            found = matched;
    }
    return found;
}

static struct text match_unit(struct text component) {
    for (size_t i = 0; i < LENGTH(unit_suffixes); i++)
        if (text_ends(component, unit_suffixes[i])) {
            /* systemd puts an underscore before a name that the kernel might claim. */
            text_strip_start(&component, "_");
            return component;
        }
    return (struct text){0};
}

/* ID, RUNTIME-ID or SLICE:RUNTIME:ID, with or without ".scope". A conmon is the monitor that
 * CRI-O and podman run beside a container. */
static struct text match_container(struct text component) {
    text_strip_end(&component, ".scope");
    if (component.length < CONTAINER_ID_DIGITS)
        return (struct text){0};
    struct text prefix = {component.at, component.length - CONTAINER_ID_DIGITS};
    struct text id = {component.at + prefix.length, CONTAINER_ID_DIGITS};
    bool delimited = !prefix.length || text_ends(prefix, "-") || text_ends(prefix, ":");
    if (!delimited || text_ends(prefix, "conmon-") || !text_all(id, is_hex_digit))
        return (struct text){0};
    return id;
}

struct text cgroup_unit(const char *path) {
    return innermost(path, match_unit);
}

struct text cgroup_container(const char *path) {
    return innermost(path, match_container);
}

static struct text match_user(struct text component) {
    bool is_user = text_strip_start(&component, "user@") && text_strip_end(&component, ".service");
    return is_user && text_all(component, is_digit) ? component : (struct text){0};
}

uint32_t cgroup_owner(const char *path) {
    return text_number(innermost(path, match_user));
}
