"""What an environment variable is for, as far as its name and its value tell."""

import re
from base64 import b32decode

# The patterns are compiled on first use, which a saga with no commands never comes to.

# Of one terminal, login, job or process, and no use after it.
_OF_SESSION = r"""(?x)
    _ | PWD | OLDPWD | SHLVL | PS[0-4] | PROMPT_COMMAND | LS_COLORS | LINES | COLUMNS | MAIL(TO)?
  | TERM | TERMCAP | TERM_(PROGRAM.*|SESSION_ID) | COLORTERM | (NO|FORCE)_COLOR | (GPG_)?TTY
  | STY | WINDOW(ID)? | TMUX(_PANE)? | (ITERM|KITTY|KONSOLE|VSCODE|VTE|WEZTERM|GNOME|WT|SUDO)_.*
  | (WAYLAND_)?DISPLAY | XAUTHORITY | DBUS_SESSION_.* | XDG_(SESSION_.*|RUNTIME_DIR|SEAT|VTNR)
  | SSH_(AGENT_PID|AUTH_SOCK|CLIENT|CONNECTION|TTY) | (SSH|GIT)_ASKPASS | GPG_AGENT_INFO
  | KRB5CCNAME | INVOCATION_ID | JOURNAL_STREAM | NOTIFY_SOCKET | SYSTEMD_EXEC_PID
  | CREDENTIALS_DIRECTORY | TRACE(PARENT|STATE) | OTEL_.* | SAGACTL_(BROKER|LEASE)
  | SAGA_(ID|STEP|DIRECTION|ATTEMPT|IDEMPOTENCY_KEY|FORWARD_KEY)
  | CI | GITLAB_(CI|USER_.*) | BUILDKITE | CIRCLECI | TF_BUILD | (ACTIONS|JENKINS|HUDSON)_.*
  | GITHUB_(ACTION.*|.*ACTOR.*|ENV|EVENT_.*|JOB|OUTPUT|PATH|STATE|STEP_SUMMARY|WORKSPACE)
  | GITHUB_RUN_ATTEMPT | RUNNER_(ARCH|DEBUG|ENVIRONMENT|NAME|OS|TEMP|TOOL_CACHE|TRACKING_ID)
  | RUNNER_WORKSPACE | CI_(JOB_.*|RUNNER_.*|PROJECT_DIR) | BUILDKITE_(JOB|AGENT|STEP)_.*
  | CIRCLE_(JOB|BUILD_.*|NODE_.*)
"""
# A CI job's too, but they say what it builds, and a script may name things after that.
_OF_BUILD = r"""(?x)
    GITHUB_(SHA|(BASE_|HEAD_)?REF.*|REPOSITORY.*|RUN_.*|WORKFLOW.*|RETENTION_DAYS)
  | GITHUB_(API|GRAPHQL|SERVER)_URL | (CI|BUILDKITE|CIRCLE)_.*
"""
# Two machines may well differ in these and still reach the same things.
_OF_MACHINE = r"PATH|HOME|USER|LOGNAME|SHELL|HOSTNAME|TMPDIR|LANG|LC_.*|TZ|XDG_.*|SAGACTL_JOURNAL"
_TARGET = r"""(?x)
    PG(HOST|HOSTADDR|PORT|DATABASE|USER|SERVICE|SERVICEFILE|SYSCONFDIR|OPTIONS|CLUSTER|DATA)
  | MYSQL_(HOST|TCP_PORT|UNIX_PORT) | (DATABASE|DB|POSTGRES|MYSQL|REDIS|MONGO|MONGODB|AMQP)_UR[LI]
  | KUBECONFIG | HELM_(NAMESPACE|KUBECONTEXT|KUBEAPISERVER) | ARGOCD_SERVER | CONTAINER_HOST
  | DOCKER_(HOST|CONTEXT) | COMPOSE_(FILE|PROJECT_NAME) | ETCDCTL_ENDPOINTS | NATS_(URL|CONTEXT)
  | AWS_((DEFAULT_)?(PROFILE|REGION)|ACCESS_KEY_ID|ROLE_ARN|ENDPOINT_URL.*)
  | AWS_(CONFIG|SHARED_CREDENTIALS)_FILE | GOOGLE_(CLOUD_)?PROJECT
  | CLOUDSDK_(CONFIG|ACTIVE_CONFIG_NAME|CORE_PROJECT|COMPUTE_(REGION|ZONE))
  | (ARM|AZURE)_(SUBSCRIPTION|TENANT)_ID | AZURE_CONFIG_DIR | CLOUDFLARE_ACCOUNT_ID
  | OS_(CLOUD|AUTH_URL|PROJECT_(ID|NAME)|REGION_NAME) | TF_(WORKSPACE|DATA_DIR) | PULUMI_STACK
  | (VAULT|NOMAD|CONSUL)_((HTTP_)?ADDR|NAMESPACE) | ANSIBLE_(INVENTORY|CONFIG) | GH_(HOST|REPO)
  | GIT_(DIR|WORK_TREE) | (HEROKU|FLY)_APP | RESTIC_REPOSITORY | BORG_REPO | (RAILS|APP)_ENV
"""

_CREDENTIAL = r"""(?xi)
    PASSW(OR)?D | PASSPHRASE | SECRET | TOKEN | CREDENTIAL | COOKIE | AUTHORIZATION | PASS(_|$)
  | (API|ACCESS|PRIVATE|LICENSE|SIGNING|ENCRYPTION|MASTER|SSH)_?KEY
  | (^|_)(PWD|PW|AUTH|PAT|JWT|CREDS|BEARER|SAS|OTP)(_|$)
"""
# The key of a service, or of an object in a bucket?
_MAYBE_CREDENTIAL = r"(?i)KEYS?(_|$)|(^|_)SESSION(_|$)|WEBHOOK"
# Such a variable says where a credential is, or what it is for.
_POINTER = r"(?i)(FILE|_(PATH|DIR|UR[LI]|ADDR|HOST|PORT|NAME|USER|REGION|ENDPOINT|ARN))$"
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


def is_of_session(name: str) -> bool:
    return bool(re.fullmatch(_OF_SESSION, name))


def is_of_build(name: str) -> bool:
    return bool(re.fullmatch(_OF_BUILD, name))


def is_of_machine(name: str) -> bool:
    return bool(re.fullmatch(_OF_MACHINE, name))


def is_known_target(name: str) -> bool:
    """Whether some common tool chooses by it which server, account or project to act on."""
    return bool(re.fullmatch(_TARGET, name))


def is_credential(name: str, value: str) -> bool:
    """Whether it is nothing but a credential, and so may be rotated."""
    if re.search(_CREDENTIAL, name) and not re.search(_POINTER, name):
        return True
    is_login = name.endswith("_USER") and ":" in value
    return is_login or bool(re.search(_BARE_CREDENTIAL, value))


def may_hold_credential(name: str, value: str) -> bool:
    is_doubtful = re.search(_MAYBE_CREDENTIAL, name) and (
        "WEBHOOK" in name.upper() or not re.search(_POINTER, name)
    )
    return bool(is_doubtful or is_credential(name, value) or re.search(_PASSWORD, value))


def is_address_with_password(name: str, value: str) -> bool:
    """A proxy is only a way to a target."""
    is_address = re.search(r"(?i)://|@(tcp|unix)\(|\b(host|server|data source)\s*=", value)
    return bool(is_address and re.search(_PASSWORD, value)) and not name.lower().endswith("proxy")


def aim_of(name: str, value: str) -> str:
    """The part of a value that says where commands go, and that a rotation leaves as it is."""
    if name == "AWS_ACCESS_KEY_ID" and re.fullmatch("A[KS]IA[Q-Z2-7][A-Z2-7]{15}", value):
        # Such a key spells its account's number, in the 40 bits that follow its first.
        return f"account {int.from_bytes(b32decode(value[4:])[:6]) >> 7 & 2**40 - 1}"
    return re.sub(_PASSWORD, r"\1\2\3\4", value)
