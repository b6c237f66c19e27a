#include "client/client.h"

const config_setting_t client_settings[] = {
    {.key = "ca_file",
     .flag = "ca-file",
     .variable = "TAPEGATE_CA_FILE",
     .type = CONFIG_PATH,
     .help = "PEM certificates to trust beside the system's, for providers and every other outbound call.",
     .example = "/etc/tapegate/company-ca.pem"},
    {0},
};
