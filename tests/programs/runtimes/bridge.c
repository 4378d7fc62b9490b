/* The native half of Service.java: Java calls this, and this calls Java. It declares the little
 * that it needs of jni.h, so that it is linted without a JDK. */
#include <stdint.h>

#define GET_STATIC_METHOD_ID 113
#define CALL_STATIC_LONG_METHOD 132

typedef void (*const *const *environment)(void);
typedef void *find_method(environment java, void *class, const char *name, const char *signature);
typedef int64_t call_method(environment java, void *class, void *method, ...);

int64_t Java_Service_bridge(environment java, void *class, int64_t state, int32_t rounds);

int64_t Java_Service_bridge(environment java, void *class, int64_t state, int32_t rounds) {
    void *method = ((find_method *)(*java)[GET_STATIC_METHOD_ID])(java, class, "light", "(JI)J");
    return ((call_method *)(*java)[CALL_STATIC_LONG_METHOD])(java, class, method, state, rounds) +
           1;
}
