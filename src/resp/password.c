#include "resp/password.h"

void resp_password_init(struct resp_password *password)
{
    pthread_mutex_init(&password->lock, nullptr);
}

void resp_password_set(struct resp_password *password, const char *text)
{
    struct digest digest = hash_digest(bytes_from_string(text));
    pthread_mutex_lock(&password->lock);
    password->digest = digest;
    pthread_mutex_unlock(&password->lock);
}

bool resp_password_matches(struct resp_password *password, struct bytes candidate)
{
    pthread_mutex_lock(&password->lock);
    bool matches = digest_matches(&password->digest, candidate);
    pthread_mutex_unlock(&password->lock);
    return matches;
}
