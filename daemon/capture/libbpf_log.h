/* Condenses what libbpf says to the one line that explains a failure. The verifier's log alone can
 * be megabytes; $LOOKBACK_DEBUG shows it all. */
#pragma once

/* Take over libbpf's messages, and forget the earlier ones. */
void libbpf_log_begin(void);

/* Why loading has just failed with `error`. The caller frees the sentence. */
char *libbpf_log_explain(int error);
