/* This uses the Connect endpoint rather than the older /ingest, which answers the server's own
 * failures with 422, as if the profile were at fault. */
#include "client/push/server.h"

#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/io.h"
#include "base/library.h"
#include "base/log.h"
#include "base/text.h"
#include "base/units.h"

/* These are macros too, which would not call through a pointer. */
#undef curl_easy_getinfo
#undef curl_easy_setopt

#define ENDPOINT "/push.v1.PusherService/Push"
#define SECRET_SIZE_MAX (16 * KIB)
#define STOP_GRACE_NS (2 * NS_PER_S)

/* libcurl brings some thirty libraries with it, which take longer to load than most queries. */
// clang-format off
#define CURL_FUNCTIONS(X) \
    X(curl_easy_cleanup) X(curl_easy_getinfo) X(curl_easy_init) X(curl_easy_setopt) \
    X(curl_easy_strerror) X(curl_global_init) X(curl_multi_add_handle) X(curl_multi_cleanup) \
    X(curl_multi_info_read) X(curl_multi_init) X(curl_multi_perform) X(curl_multi_poll) \
    X(curl_multi_remove_handle) X(curl_slist_append) X(curl_slist_free_all) X(curl_url) \
    X(curl_url_cleanup) X(curl_url_set) X(curl_url_strerror)
// clang-format on

static struct { CURL_FUNCTIONS(LIBRARY_POINTER) } libcurl;

static int libcurl_load(void) {
    static const char *const files[] = {"libcurl-gnutls.so.4", "libcurl.so.4", NULL};
    static const char *const functions[] = {CURL_FUNCTIONS(LIBRARY_NAME) NULL};
    return library_load(files, functions, &libcurl);
}

struct transfer {
    CURL *curl;
    CURLcode result;
    char error[CURL_ERROR_SIZE];
    char reply[4096]; /* its beginning */
    size_t reply_size;
};

struct pyroscope_server {
    const struct pyroscope_access *access;
    char *url, *secret;
    bool secret_refused; /* the server refused it, and the file may have a new one */
    struct curl_slist *headers;
    CURLM *multi;
    struct transfer transfers[PYROSCOPE_REQUESTS_MAX];
};

/* The first row that fits decides. A validation error is a 400 whose text alone tells its kind. */
static const struct {
    long first_status, last_status;
    const char *text;
    enum outcome outcome;
    const char *remedy;
} outcomes[] = {
    {200, 299, "", OUTCOME_ACCEPTED, NULL},
    {300, 399, "", OUTCOME_MISCONFIGURED, "redirects are not followed; give the final --url"},
    {401, 403, "", OUTCOME_MISCONFIGURED, "check the secret and --tenant"},
    {404, 407, "", OUTCOME_MISCONFIGURED, "check --url"},
    {415, 415, "", OUTCOME_MISCONFIGURED, "check --url"},
    {408, 408, "", OUTCOME_UNAVAILABLE, NULL},
    /* Only new series are refused: waiting for room would hold up all the others. */
    {429, 429, "active series limit", OUTCOME_REFUSED, NULL},
    {429, 429, "", OUTCOME_UNAVAILABLE, NULL},
    {499, 499, "", OUTCOME_UNAVAILABLE, NULL},
    {413, 413, "", OUTCOME_TOO_LARGE, NULL},
    {400, 499, "exceeds the size limit", OUTCOME_TOO_LARGE, NULL},
    {400, 499, "exceeds the samples count limit", OUTCOME_TOO_LARGE, NULL},
    {400, 499, "payload size exceeds limit", OUTCOME_TOO_LARGE, NULL},
    {400, 499, "outside of ingestion window", OUTCOME_TOO_OLD, NULL},
    {400, 499, "HTTPS", OUTCOME_MISCONFIGURED, "the server expects https://"},
    {400, 499, "", OUTCOME_REFUSED, NULL},
    {0, 999, "", OUTCOME_UNAVAILABLE, NULL},
};

void pyroscope_server_free(struct pyroscope_server *server) {
    if (!server)
        return;
    for (size_t i = 0; i < LENGTH(server->transfers); i++)
        libcurl.curl_easy_cleanup(server->transfers[i].curl);
    libcurl.curl_multi_cleanup(server->multi);
    libcurl.curl_slist_free_all(server->headers);
    free(server->url);
    free(server->secret);
    free(server);
}

static bool fits_header(char c) {
    return !iscntrl((unsigned char)c);
}

static int secret_read(struct pyroscope_server *server) {
    const char *path = server->access->token_file ?: server->access->password_file;
    if (!path)
        return 0;
    /* The path stays out of messages, in case it is the secret itself, given by mistake. */
    const char *what = server->access->token_file ? "token" : "password";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    AUTO_BUFFER content = {0};
    int r = fd < 0 ? -errno : io_read_all(fd, SECRET_SIZE_MAX, &content);
    if (r < 0)
        return log_errno(r, "cannot read the %s file", what);

    struct text secret =
        content.size ? (struct text){(char *)content.bytes, content.size} : text_of("");
    text_strip_start(&secret, BYTE_ORDER_MARK);
    while (text_strip_end(&secret, "\n") || text_strip_end(&secret, "\r"))
        ;
    if (!text_all(secret, fits_header))
        return log_refusal(-EBADMSG, "the %s file must hold one line, the %s", what, what);
    free(server->secret);
    server->secret = xasprintf("%.*s", (int)secret.length, secret.at);
    return 0;
}

/* The URL stays out of messages until it is known to hold no secret. */
static int url_make(struct pyroscope_server *server) {
    struct text url = text_of(server->access->url), rest = url;
    bool plain = text_strip_start(&rest, "http://");
    if (!plain && !text_strip_start(&rest, "https://"))
        return log_refusal(-EINVAL, "--url must begin with http:// or https://");
    if (strpbrk(rest.at, "@?#"))
        return log_refusal(-EINVAL, "--url may hold no password or query, which every user could "
                                    "see; use --username with --password-file, or --token-file");
    while (text_strip_end(&url, "/") || text_strip_end(&url, ENDPOINT) ||
           text_strip_end(&url, "/ingest"))
        ;
    server->url = xasprintf("%.*s" ENDPOINT, (int)url.length, url.at);

    CURLU *parsed = libcurl.curl_url();
    CURLUcode problem = libcurl.curl_url_set(parsed, CURLUPART_URL, server->url, 0);
    libcurl.curl_url_cleanup(parsed);
    if (problem || !rest.length || rest.at[0] == '/')
        return log_refusal(-EINVAL, "--url is not valid: %s",
                           libcurl.curl_url_strerror(problem ?: CURLUE_NO_HOST));
    bool local =
        text_starts(rest, "127.") || text_starts(rest, "localhost") || text_starts(rest, "[::1]");
    if (plain && !local && (server->access->token_file || server->access->password_file))
        log_warning("the secret crosses the network unencrypted; use https://");
    return 0;
}

static int headers_make(struct pyroscope_server *server) {
    server->headers = libcurl.curl_slist_append(NULL, "Content-Type: application/proto");
    server->headers = libcurl.curl_slist_append(server->headers, "Connect-Protocol-Version: 1");
    server->headers = libcurl.curl_slist_append(server->headers, "Expect:");
    if (!server->access->tenant)
        return 0;
    if (!text_all(text_of(server->access->tenant), fits_header))
        return log_refusal(-EINVAL, "--tenant may hold no control characters");
    AUTO_FREE char *tenant = xasprintf("X-Scope-OrgID: %s", server->access->tenant);
    server->headers = libcurl.curl_slist_append(server->headers, tenant);
    return 0;
}

int pyroscope_server_open(const struct pyroscope_access *access, struct pyroscope_server **ret) {
    if (access->token_file && (access->username || access->password_file))
        return log_refusal(-EINVAL, "give a token, or a user's name and password, but not both");
    if (!access->username != !access->password_file)
        return log_refusal(-EINVAL, "--username and a password file go together");
    if (access->ca_file && faccessat(AT_FDCWD, access->ca_file, R_OK, AT_EACCESS) < 0)
        return log_errno(-errno, "cannot read %s", access->ca_file);

    int r = libcurl_load();
    if (r < 0)
        return r;
    AUTO(pyroscope_server) *server = NEW(struct pyroscope_server);
    server->access = access;
    if (libcurl.curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK ||
        !(server->multi = libcurl.curl_multi_init()))
        return log_refusal(-EIO, "cannot start libcurl");
    for (size_t i = 0; i < LENGTH(server->transfers); i++)
        if (!(server->transfers[i].curl = libcurl.curl_easy_init()))
            return log_refusal(-EIO, "cannot start libcurl");
    r = url_make(server) ?: headers_make(server) ?: secret_read(server);
    if (r < 0)
        return r;
    *ret = MOVE(server);
    return 0;
}

static size_t reply_keep(const char *bytes, size_t size, size_t count, void *context) {
    struct transfer *transfer = context;
    size_t kept = MIN(size * count, sizeof(transfer->reply) - 1 - transfer->reply_size);
    memcpy(transfer->reply + transfer->reply_size, bytes, kept);
    transfer->reply[transfer->reply_size += kept] = '\0';
    return size * count;
}

/* libcurl verifies the certificate and its name, and follows no redirect, unless told otherwise. */
static void transfer_start(struct pyroscope_server *server, struct transfer *transfer,
                           const struct buffer *request) {
    const struct pyroscope_access *access = server->access;
    CURL *curl = transfer->curl;
    *transfer = (struct transfer){.curl = curl, .result = CURLE_ABORTED_BY_CALLBACK};
    libcurl.curl_easy_setopt(curl, CURLOPT_URL, server->url);
    libcurl.curl_easy_setopt(curl, CURLOPT_USERAGENT, "lookback/" LOOKBACK_VERSION);
    libcurl.curl_easy_setopt(curl, CURLOPT_HTTPHEADER, server->headers);
    libcurl.curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
    libcurl.curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->bytes);
    libcurl.curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                             (long)MAX(access->timeout_ns / NS_PER_MS, 1));
    libcurl.curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->error);
    libcurl.curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, reply_keep);
    libcurl.curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
    if (access->ca_file) {
        libcurl.curl_easy_setopt(curl, CURLOPT_CAINFO, access->ca_file);
        libcurl.curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
    if (access->token_file) {
        libcurl.curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        libcurl.curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, server->secret);
    } else if (access->username) {
        libcurl.curl_easy_setopt(curl, CURLOPT_USERNAME, access->username);
        libcurl.curl_easy_setopt(curl, CURLOPT_PASSWORD, server->secret);
    }
    libcurl.curl_multi_add_handle(server->multi, curl);
}

/* "... the ingestion window starts at 2026-12-25 18:30:00.123 +0000 UTC ..." */
static int64_t oldest_parse(const char *reply) {
    const char *found = strstr(reply, "window starts at ");
    struct tm time = {0};
    if (!found || !strptime(found, "window starts at %Y-%m-%d %H:%M:%S", &time) ||
        time.tm_year < 70 || time.tm_year > 300)
        return 0;
    return timegm(&time) * NS_PER_S;
}

static void reply_classify(const struct pyroscope_server *server, const struct transfer *transfer,
                           struct exchange *exchange) {
    long status = 0;
    curl_off_t retry_after_s = 0;
    const char *type = NULL, *reply = transfer->reply;
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &retry_after_s);
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_TYPE, &type);

    size_t row = 0;
    while (row < LENGTH(outcomes) - 1 &&
           (status < outcomes[row].first_status || status > outcomes[row].last_status ||
            !strstr(reply, outcomes[row].text)))
        row++;
    exchange->outcome = outcomes[row].outcome;
    exchange->retry_after_ns = MIN(MAX(retry_after_s, 0), NS_PER_HOUR / NS_PER_S) * NS_PER_S;
    exchange->oldest_ns = oldest_parse(reply);

    const char *words = outcomes[row].remedy ?: reply;
    if (exchange->outcome == OUTCOME_ACCEPTED && type && strstr(type, "text/html")) {
        exchange->outcome = OUTCOME_MISCONFIGURED;
        words = "a web page, not Pyroscope's reply; check --url";
    }
    /* A proxy's error page may quote the request. */
    if (words == reply && server->secret &&
        (strstr(reply, server->secret) || strcasestr(reply, "basic ") ||
         strcasestr(reply, "bearer ")))
        words = "(the reply is not shown, as it quotes the secret)";
    snprintf(exchange->problem, sizeof(exchange->problem), "HTTP %ld: %.*s", status,
             (int)MIN(strcspn(words, "\r\n"), 400), words);
}

static void failure_classify(const struct transfer *transfer, struct exchange *exchange) {
    bool untrusted = transfer->result == CURLE_PEER_FAILED_VERIFICATION ||
                     transfer->result == CURLE_SSL_CACERT_BADFILE;
    exchange->outcome = untrusted ? OUTCOME_MISCONFIGURED : OUTCOME_UNAVAILABLE;
    exchange->retry_after_ns = 0;
    snprintf(exchange->problem, sizeof(exchange->problem), "%s%s",
             transfer->error[0] ? transfer->error : libcurl.curl_easy_strerror(transfer->result),
             untrusted ? " (--ca-file names a private authority)" : "");
}

static void transfers_wait(struct pyroscope_server *server, const volatile sig_atomic_t *stop) {
    int64_t deadline_ns = INT64_MAX;
    int running, queued;
    while (libcurl.curl_multi_perform(server->multi, &running) == CURLM_OK && running &&
           clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        if (*stop)
            deadline_ns = MIN(deadline_ns, clock_ns(CLOCK_MONOTONIC) + STOP_GRACE_NS);
        libcurl.curl_multi_poll(server->multi, NULL, 0, 250, NULL);
    }
    for (CURLMsg *message; (message = libcurl.curl_multi_info_read(server->multi, &queued));)
        for (size_t i = 0; i < LENGTH(server->transfers); i++)
            if (server->transfers[i].curl == message->easy_handle)
                server->transfers[i].result = message->data.result;
}

void pyroscope_server_send(struct pyroscope_server *server, struct exchange *exchanges,
                           size_t count, const volatile sig_atomic_t *stop) {
    if (server->secret_refused)
        secret_read(server); /* On failure the old one stays. */
    server->secret_refused = false;

    for (size_t i = 0; i < count; i++)
        transfer_start(server, &server->transfers[i], &exchanges[i].request);
    transfers_wait(server, stop);
    for (size_t i = 0; i < count; i++) {
        const struct transfer *transfer = &server->transfers[i];
        if (transfer->result == CURLE_OK)
            reply_classify(server, transfer, &exchanges[i]);
        else
            failure_classify(transfer, &exchanges[i]);
        server->secret_refused |= exchanges[i].outcome == OUTCOME_MISCONFIGURED;
        libcurl.curl_multi_remove_handle(server->multi, transfer->curl);
    }
}
