"""What an environment variable is for, as far as its name and its value tell."""

import re
from base64 import b32decode


class _Names:
    """One that ends in `*` is a prefix. A pattern this long would slow every run's start."""

    def __init__(self, text: str) -> None:
        self._whole = frozenset(text.split())
        self._starts = tuple(name[:-1] for name in self._whole if name.endswith("*"))

    def __contains__(self, name: str) -> bool:
        return name in self._whole or name.startswith(self._starts)


# Of one terminal, login, job or process, and no use after it.
OF_SESSION = _Names("""
    _ PWD OLDPWD SHLVL PS0 PS1 PS2 PS3 PS4 PROMPT_COMMAND LS_COLORS LINES COLUMNS MAIL MAILTO
    TERM TERMCAP TERM_PROGRAM* TERM_SESSION_ID COLORTERM NO_COLOR FORCE_COLOR TTY GPG_TTY STY
    WINDOW WINDOWID TMUX TMUX_PANE ITERM_* KITTY_* KONSOLE_* VSCODE_* VTE_* WEZTERM_* GNOME_* WT_*
    SUDO_* DISPLAY WAYLAND_DISPLAY XAUTHORITY DBUS_SESSION_* XDG_SESSION_* XDG_RUNTIME_DIR XDG_SEAT
    XDG_VTNR SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY SSH_ASKPASS GIT_ASKPASS
    GPG_AGENT_INFO KRB5CCNAME INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET SYSTEMD_EXEC_PID
    CREDENTIALS_DIRECTORY TRACEPARENT TRACESTATE OTEL_* SAGACTL_BROKER SAGACTL_LEASE
    SAGA_ID SAGA_STEP SAGA_DIRECTION SAGA_ATTEMPT SAGA_IDEMPOTENCY_KEY SAGA_FORWARD_KEY
    CI TF_BUILD JENKINS_* HUDSON_* ACTIONS_* GITHUB_ACTION* GITHUB_ACTOR* GITHUB_TRIGGERING_ACTOR
    GITHUB_ENV GITHUB_EVENT_* GITHUB_JOB GITHUB_OUTPUT GITHUB_PATH GITHUB_STATE GITHUB_STEP_SUMMARY
    GITHUB_WORKSPACE GITHUB_RUN_ATTEMPT RUNNER_ARCH RUNNER_DEBUG RUNNER_ENVIRONMENT RUNNER_NAME
    RUNNER_OS RUNNER_TEMP RUNNER_TOOL_CACHE RUNNER_TRACKING_ID RUNNER_WORKSPACE
    GITLAB_CI GITLAB_USER_* CI_JOB_* CI_RUNNER_* CI_PROJECT_DIR BUILDKITE BUILDKITE_JOB_*
    BUILDKITE_AGENT_* BUILDKITE_STEP_* CIRCLECI CIRCLE_JOB CIRCLE_BUILD_* CIRCLE_NODE_*
""")
# A CI job's too, but they say what it builds, and a script may name things after that.
OF_BUILD = _Names("""
    GITHUB_SHA GITHUB_REF* GITHUB_BASE_REF GITHUB_HEAD_REF GITHUB_REPOSITORY* GITHUB_RUN_*
    GITHUB_WORKFLOW* GITHUB_RETENTION_DAYS GITHUB_API_URL GITHUB_GRAPHQL_URL GITHUB_SERVER_URL
    CI_* BUILDKITE_* CIRCLE_*
""")
# Two machines may well differ in these and still reach the same things.
OF_MACHINE = _Names("""
    PATH HOME USER LOGNAME SHELL HOSTNAME TMPDIR LANG LC_* TZ XDG_* SAGACTL_JOURNAL
""")
# By these, some common tool chooses which server, account or project to act on.
KNOWN_TARGETS = _Names("""
    PGHOST PGHOSTADDR PGPORT PGDATABASE PGUSER PGSERVICE PGSERVICEFILE PGSYSCONFDIR PGOPTIONS
    PGCLUSTER PGDATA MYSQL_HOST MYSQL_TCP_PORT MYSQL_UNIX_PORT DATABASE_URL DATABASE_URI DB_URL
    POSTGRES_URL MYSQL_URL REDIS_URL MONGO_URL MONGO_URI MONGODB_URL MONGODB_URI AMQP_URL
    ETCDCTL_ENDPOINTS NATS_URL NATS_CONTEXT
    KUBECONFIG HELM_NAMESPACE HELM_KUBECONTEXT HELM_KUBEAPISERVER ARGOCD_SERVER CONTAINER_HOST
    DOCKER_HOST DOCKER_CONTEXT COMPOSE_FILE COMPOSE_PROJECT_NAME AWS_PROFILE AWS_DEFAULT_PROFILE
    AWS_REGION AWS_DEFAULT_REGION AWS_ACCESS_KEY_ID AWS_ROLE_ARN AWS_ENDPOINT_URL* AWS_CONFIG_FILE
    AWS_SHARED_CREDENTIALS_FILE GOOGLE_PROJECT GOOGLE_CLOUD_PROJECT CLOUDSDK_CONFIG
    CLOUDSDK_ACTIVE_CONFIG_NAME CLOUDSDK_CORE_PROJECT CLOUDSDK_COMPUTE_REGION CLOUDSDK_COMPUTE_ZONE
    ARM_SUBSCRIPTION_ID ARM_TENANT_ID AZURE_SUBSCRIPTION_ID AZURE_TENANT_ID AZURE_CONFIG_DIR
    CLOUDFLARE_ACCOUNT_ID OS_CLOUD OS_AUTH_URL OS_PROJECT_ID OS_PROJECT_NAME OS_REGION_NAME
    TF_WORKSPACE TF_DATA_DIR PULUMI_STACK VAULT_ADDR VAULT_NAMESPACE NOMAD_ADDR NOMAD_NAMESPACE
    CONSUL_HTTP_ADDR CONSUL_NAMESPACE ANSIBLE_INVENTORY ANSIBLE_CONFIG GH_HOST GH_REPO GIT_DIR
    GIT_WORK_TREE HEROKU_APP FLY_APP RESTIC_REPOSITORY BORG_REPO RAILS_ENV APP_ENV
""")
# They say who the machine is. Without one, a tool would fall back on another identity.
OF_PLATFORM = _Names("""
    GOOGLE_APPLICATION_CREDENTIALS AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_*
    AZURE_FEDERATED_TOKEN_FILE
""")

# These are compiled on first use, which a saga with no commands never comes to.
_CREDENTIAL = r"""(?x)
    PASSW(OR)?D | PASSPHRASE | SECRET | TOKEN | CREDENTIAL | COOKIE | AUTHORIZATION | PASS(_|$)
  | (API|ACCESS|PRIVATE|LICENSE|SIGNING|ENCRYPTION|MASTER|SSH)_?KEY
  | (^|_)(PWD|PW|AUTH|PAT|JWT|CREDS|BEARER|SAS|OTP)(_|$)
"""
# The key of a service, or of an object in a bucket?
_MAYBE_CREDENTIAL = r"KEYS?(_|$)|(^|_)SESSION(_|$)|WEBHOOK"
# Such a variable says where a credential is, or what it is for.
_POINTER = r"(FILE|_(PATH|DIR|UR[LI]|ADDR|HOST|PORT|NAME|USER|REGION|ENDPOINT|ARN))$"
# Such a variable says how credentials are used.
_SETTING = r"""(?x)
    _(MODE|TYPE|METHOD|SCHEME|BACKEND|PROVIDER|DRIVER|HELPER|STORE|SOURCE|ENABLED|USERNAME|EMAIL
    |HEADER|SCOPES?|DOMAIN|ISSUER|AUDIENCE|REALM|ALGORITHM|NAMESPACE|PROJECT|PREFIX|VERSION
    |TTL|TIMEOUT|EXPIRY|LIFETIME|SECONDS|MS|LENGTH|LIMIT)$
"""
# Switches, and the passwords that throwaway servers are given.
_STOCK_VALUES = _Names("""
    disabled required optional external internal password postgres postgresql rabbitmq minioadmin
    localhost production development undefined
""")
_BARE_CREDENTIAL = r"""(?x)
    PRIVATE\ KEY | \b(Bearer|Basic)\ \S{8} | \beyJ[\w-]{8,}\.[\w-]{8}
  | \b(gh[opsur]_|github_pat_|glpat-|xox[abp]-|hvs\.|sk_live_|sk-)[\w-]{20}
"""
# In a URL, a connection string or a list of options. The groups are what comes before it.
_PASSWORD = r"""(?xi)
    (://[^\s/:@]*) :(?!\d+/)\S*(?=@)
  | (https?://) [^\s/:@]+@
  | ^([^\s/:@]*) :\S*(?=@(?:tcp|unix)\()
  | ((?:password|passwd|\bpwd|secret|token|(?:api|account|access)_?key|\bsig)"?\s*[=:]\s*)
    (?:'[^']*'|"[^"]*"|[^\s;&]+)
"""
_PASSWORD_OPTION = r"\s--?[\w-]*(?:password|token|secret|key)\s+|\s(?:-u|--user)[\s=]*[^\s:]+:"


def is_credential(name: str, value: str) -> bool:
    """Whether it is nothing but a credential, and so may be rotated."""
    name = name.upper()
    if re.search(_CREDENTIAL, name) and not re.search(_POINTER, name):
        return True
    is_login = name.endswith("_USER") and ":" in value
    return is_login or bool(re.search(_BARE_CREDENTIAL, value))


def may_hold_credential(name: str, value: str) -> bool:
    name = name.upper()
    is_doubtful = re.search(_MAYBE_CREDENTIAL, name) and (
        "WEBHOOK" in name or not re.search(_POINTER, name)
    )
    return bool(is_doubtful or is_credential(name, value) or re.search(_PASSWORD, value))


def shows_credential(value: str) -> bool:
    """Whatever its variable is called."""
    return may_hold_credential("", value)


def without_credentials(text: str) -> str:
    """A URL or a script, with `***` for whatever looks like a credential written in it."""

    def masked(found: re.Match[str]) -> str:
        before = found.expand(r"\1\2\3\4")
        return f"{before}***@" if found[2] else f"{before}***" if found[4] else f"{before}:***"

    text = re.sub(_PASSWORD, masked, text)
    text = re.sub(rf"(?i)({_PASSWORD_OPTION})('[^']*'|\"[^\"]*\"|\S+)", r"\1***", text)
    # How far one goes cannot be told, as of a key that takes many lines.
    found = re.search(_BARE_CREDENTIAL, text)
    return f"{text[: found.start()]}***" if found else text


def is_setting(name: str, value: str) -> bool:
    """Whether it is no secret, though its name has a word such as `AUTH` in it."""
    is_named_so = re.search(_SETTING, name.upper()) and not shows_credential(value)
    return bool(is_named_so) or value.lower() in _STOCK_VALUES


def is_address_with_password(name: str, value: str) -> bool:
    """A proxy is only a way to a target."""
    if name.lower().endswith("proxy") or not re.search(_PASSWORD, value):
        return False
    return bool(re.search(r"(?i)://|@(tcp|unix)\(|\b(host|server|data source)\s*=", value))


def aim_of(name: str, value: str) -> str:
    """The part of a value that says where commands go, and that a rotation leaves as it is."""
    if name == "AWS_ACCESS_KEY_ID" and re.fullmatch("A[KS]IA[Q-Z2-7][A-Z2-7]{15}", value):
        # Such a key spells its account's number, in the 40 bits that follow its first.
        return f"account {int.from_bytes(b32decode(value[4:])[:6]) >> 7 & 2**40 - 1}"
    return re.sub(_PASSWORD, r"\1\2\3\4", value)
