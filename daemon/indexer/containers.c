#include "indexer/containers.h"

#include <errno.h>
#include <json-c/json.h>
#include <stdio.h>

/* The keys under which runtimes keep Kubernetes' names. */
static const struct {
    const char *container, *namespace, *pod;
} kubernetes_keys[] = {
    {"io.kubernetes.container.name", "io.kubernetes.pod.namespace", "io.kubernetes.pod.name"},
    {"io.kubernetes.cri.container-name", "io.kubernetes.cri.sandbox-namespace",
     "io.kubernetes.cri.sandbox-name"},
};

static void names_set(struct container_names *names, struct text name, struct text namespace,
                      struct text pod) {
    snprintf(names->name, sizeof(names->name), "%.*s", (int)name.length, name.at);
    if (pod.length)
        snprintf(names->pod, sizeof(names->pod), "%.*s/%.*s", (int)namespace.length, namespace.at,
                 (int)pod.length, pod.at);
}

/* POD_NAMESPACE_CONTAINER-ID.log. None of the names can have an underscore. */
static void read_log_names(struct text list, const char *id, struct container_names *names) {
    while (list.length) {
        struct text entry = text_take_until(&list, '\0');
        if (!text_strip_end(&entry, ".log") || !text_strip_end(&entry, id) ||
            !text_strip_end(&entry, "-"))
            continue;
        struct text pod = text_take_until(&entry, '_'), namespace = text_take_until(&entry, '_');
        if (entry.length)
            names_set(names, entry, namespace, pod);
    }
}

/* Empty unless it is a string. */
static struct text string_of(struct json_object *value) {
    return text_of(json_object_is_type(value, json_type_string) ? json_object_get_string(value)
                                                                : "");
}

static struct text member_text(struct json_object *object, const char *key) {
    return string_of(json_object_object_get(object, key));
}

static void read_configuration(struct json_object *root, struct container_names *names) {
    struct json_object *labels =
        json_object_object_get(root, "annotations")
            ?: json_object_object_get(json_object_object_get(root, "Config"), "Labels");
    for (size_t i = 0; i < LENGTH(kubernetes_keys); i++) {
        struct text pod = member_text(labels, kubernetes_keys[i].pod);
        struct text name = member_text(labels, kubernetes_keys[i].container);
        /* containerd does not name the container that holds a pod's namespaces. Others do, so. */
        if (pod.length) {
            names_set(names, name.length ? name : text_of("POD"),
                      member_text(labels, kubernetes_keys[i].namespace), pod);
            return;
        }
    }
    struct text name = member_text(root, "Name");
    text_strip_start(&name, "/");
    names_set(names, name, text_of(""), text_of(""));
}

static void read_list(struct json_object *list, const char *id, struct container_names *names) {
    for (size_t i = 0; i < json_object_array_length(list); i++) {
        struct json_object *container = json_object_array_get_idx(list, i);
        struct json_object *all = json_object_object_get(container, "names");
        if (text_is(member_text(container, "id"), id) && json_object_is_type(all, json_type_array))
            names_set(names, string_of(json_object_array_get_idx(all, 0)), text_of(""),
                      text_of(""));
    }
}

int container_names_read(struct text text, const char *id, struct container_names *ret) {
    *ret = (struct container_names){0};
    if (text.length && !text_end(text)[-1]) {
        read_log_names(text, id, ret);
    } else if (text.length) {
        /* The default hash wants random numbers, which the sandbox does not give. */
        json_global_set_string_hash(JSON_C_STR_HASH_PERLLIKE);
        text_strip_start(&text, BYTE_ORDER_MARK);
        struct json_tokener *tokener = json_tokener_new();
        struct json_object *root = json_tokener_parse_ex(tokener, text.at, (int)text.length);
        json_tokener_free(tokener);
        if (json_object_is_type(root, json_type_array))
            read_list(root, id, ret);
        else
            read_configuration(root, ret);
        json_object_put(root);
    }
    return *ret->name ? 0 : -ENOENT;
}
