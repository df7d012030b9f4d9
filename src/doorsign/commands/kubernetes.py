"""kubectl and its kin: from a context, through the kubeconfig files, to a server."""

import shlex
from functools import partial
from typing import Any

from doorsign.commands import security
from doorsign.commands.context import Context, url
from doorsign.commands.options import Options
from doorsign.commands.reach import UnclearError

MAX_DEPTH = 50  # of a kubeconfig file

_LONG = (
    "context kube-context kubeconfig server kube-apiserver cluster namespace user as token output"
    " filename selector container request-timeout"
)
_OFFLINE = {
    "kubectl": "config completion kustomize help plugin options",
    "istioctl": "manifest profile validate completion help",
    "oc": "config completion help",
    "helm": "template lint repo create package dependency dep show inspect search pull push"
    " version env plugin registry completion help verify",
}
_READS = ("get", "describe", "logs", "diff", "events")  # which admission doesn't see


def read(name: str, arguments: list[str], context: Context) -> None:
    if "exec" not in arguments:  # whose command is read in full
        security.read([name, *arguments], context)
    options = Options(arguments, "nsolc", _LONG)
    verb = options.operand(0)
    if name == "kubectx" or options.operands[:2] in (["config", "use-context"], ["config", "use"]):
        context.switched["kube"] = "".join(options.operands[-1:])
        return
    if name in _OFFLINE and (not verb or verb in _OFFLINE[name].split()):
        context.reach.quotes = True
        return
    if options.has("client", "local", "help", "h"):
        return
    server = options.last("s", "server", "kube-apiserver") or _server(name, options, context)
    target = url(server if "://" in server else f"https://{server}")
    prints_file = context.elsewhere(shlex.join(options.passed_on))
    quotes = prints_file or verb in _READS or name == "stern"
    cluster = target._replace(scheme="kubernetes", path="")
    context.contact(cluster, "objects" if quotes else "messages")


def _server(name: str, options: Options, context: Context) -> str:
    files = options.last("kubeconfig") or context.env.get("KUBECONFIG") or "~/.kube/config"

    def entry(kind: str, wanted: str) -> Any:
        entries = (each for config in configs for each in config.get(f"{kind}s") or ())
        return next(each[kind] for each in entries if each["name"] == wanted)

    configs = [context.parsed(file, partial(_load, file, context)) for file in files.split(":")]
    try:
        current = (
            options.last("context", "kube-context")
            or context.env.get("HELM_KUBECONTEXT" if name == "helm" else "")
            or context.switched.get("kube")
            or next(filter(None, (config.get("current-context") for config in configs)), "")
        )
        cluster = options.last("cluster") or entry("context", current)["cluster"]
        server = str(entry("cluster", cluster)["server"])
        return "" if server == "null" else server  # the loader leaves every value as text
    except (LookupError, TypeError, AttributeError, StopIteration):
        raise UnclearError from None


def _load(file: str, context: Context) -> Any:
    if not (text := context.read(file)):
        return {}
    import yaml  # a quarter of the hook's time

    loader, depth = getattr(yaml, "CBaseLoader", yaml.BaseLoader), 0
    try:
        for event in yaml.parse(text, loader):  # loading has no limits, and recurses in C
            context.spend()
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH:
                raise UnclearError
        return next(yaml.load_all(text, loader), {}) or {}
    except yaml.YAMLError:
        raise UnclearError from None
