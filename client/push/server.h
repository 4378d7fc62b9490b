/* Requests to a Pyroscope server, and what its replies mean. Secrets are read here and go nowhere
 * but into the Authorization header. */
#pragma once

#include <signal.h>

#include "base/buffer.h"

/* Requests in flight at once, so that a distant server's round trips do not add up. */
#define PYROSCOPE_REQUESTS_MAX 8

/* All but the URL and the time-out may be NULL. */
struct pyroscope_access {
    const char *url;
    const char *tenant;
    const char *username, *password_file;
    const char *token_file;
    const char *ca_file;
    int64_t timeout_ns;
};

enum outcome {
    OUTCOME_ACCEPTED,
    OUTCOME_TOO_LARGE,
    OUTCOME_TOO_OLD,
    OUTCOME_REFUSED,       /* this profile will never be taken */
    OUTCOME_UNAVAILABLE,   /* try again later */
    OUTCOME_MISCONFIGURED, /* no profile is taken until the address or the secret is corrected */
};

struct exchange {
    struct buffer request; /* from the caller; the rest is the result */
    enum outcome outcome;
    int64_t retry_after_ns; /* or 0 */
    int64_t oldest_ns;      /* with OUTCOME_TOO_OLD: the second at which its range begins, or 0 */
    char problem[512];      /* for the log */
};

struct pyroscope_server;

/* Checks the settings, which it borrows, and makes no request. Logs why it fails; -EINVAL means
 * that the settings are wrong in themselves. */
int pyroscope_server_open(const struct pyroscope_access *access, struct pyroscope_server **ret);
void pyroscope_server_free(struct pyroscope_server *server);
DEFINE_AUTO(pyroscope_server)

/* Send the requests together and wait for every outcome. Once `*stop` is set, those that take more
 * than a moment are abandoned as OUTCOME_UNAVAILABLE. */
void pyroscope_server_send(struct pyroscope_server *server, struct exchange *exchanges,
                           size_t count, const volatile sig_atomic_t *stop);
