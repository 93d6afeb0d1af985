"""The files in infra/, read by the code that would use them. Nothing is built or launched."""

import json
import re
import shlex
import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import validate_parameters
from moto.iam.policy_validation import IAMPolicyDocumentValidator
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start as ray_start

from distgraph.config.compose import compose, validate
from distgraph.config.run import RunConfig
from distgraph.config.use import PredictConfig, UpdateConfig

ROOT = Path(__file__).parents[1]
INFRA = ROOT / "infra"

OBJECTS = [
    document
    for file in sorted(INFRA.glob("kubernetes/*.yaml"))
    for document in yaml.safe_load_all(file.read_text())
]
KINDS = {document["kind"]: document for document in OBJECTS}
JOB = KINDS["RayJob"]["spec"]
CLUSTER = JOB["rayClusterSpec"]
GROUPS = {"head": CLUSTER["headGroupSpec"]} | {
    group["groupName"]: group for group in CLUSTER["workerGroupSpecs"]
}
TEMPLATES = {name: group["template"] for name, group in GROUPS.items()} | {
    "submitter": JOB["submitterPodTemplate"],
    "daily": KINDS["CronJob"]["spec"]["jobTemplate"]["spec"]["template"],
}
DOCKERFILE = (INFRA / "Dockerfile").read_text().replace("\\\n", " ")


def instructions(name):
    return re.findall(rf"^{name} (.*)", DOCKERFILE, re.MULTILINE)


IMAGE_ENV = dict(pair.split("=", 1) for line in instructions("ENV") for pair in line.split())


def containers(pod):
    spec = TEMPLATES[pod]["spec"]
    return spec.get("initContainers", []) + spec["containers"]


def distgraph_call(words):
    job, *options = words[words.index("distgraph") + 1 :]
    return job, dict(option.split("=", 1) for option in options)


UPDATE, PREDICT = containers("daily")
CALLS = dict(
    map(
        distgraph_call,
        [shlex.split(JOB["entrypoint"]), UPDATE["command"], shlex.split(PREDICT["command"][-1])],
    )
)


def parsed_by_ray_start(command):
    """Parses the flags only, and raises on one that `ray start` lacks."""
    return ray_start.make_context("start", shlex.split(command.removeprefix("ray start"))).params


@pytest.fixture(scope="module")
def launcher():
    """With Ray's defaults filled in, since those are what is unsafe."""
    return prepare_config(yaml.safe_load((INFRA / "ray-cluster.yaml").read_text()))


@pytest.fixture(scope="module")
def run_config():
    return compose(RunConfig, "train", CALLS["train"])


@pytest.fixture(params=["kuberay", "launcher"])
def node_types(request, launcher):
    """As Ray's autoscaler sees them."""
    if request.param == "launcher":
        return launcher["available_node_types"]
    resource = {"metadata": KINDS["RayJob"]["metadata"], "spec": CLUSTER}
    types = _derive_autoscaling_config_from_ray_cr(resource)["available_node_types"]
    return types | {"head": types["headgroup"]}


def test_the_job_asks_for_nodes_that_do_not_exist_yet(run_config):
    assert (run_config.cluster.name, run_config.cluster.device) == ("ray", "cuda")
    assert CALLS["train"]["cluster.placement"] == "resources"
    assert CLUSTER["enableInTreeAutoscaling"]
    # Or the first workers would be taken away while the job waits for the last.
    waited = int(CALLS["train"]["cluster.wait_seconds"])
    assert CLUSTER["autoscalerOptions"]["idleTimeoutSeconds"] >= waited


def test_the_autoscaler_can_supply_the_job(node_types, run_config):
    head, trainers, samplers = (node_types[name] for name in ("head", "trainers", "samplers"))
    gpu, cpu = trainers["resources"], samplers["resources"]
    assert head["resources"]["CPU"] == 0
    assert "sampler" not in gpu
    assert not {"trainer", "GPU"} & set(cpu)
    assert gpu["trainer"] == gpu["GPU"] <= gpu["CPU"]
    assert cpu["sampler"] <= cpu["CPU"]
    assert gpu["trainer"] * trainers["max_workers"] >= run_config.cluster.trainers
    assert cpu["sampler"] * samplers["max_workers"] >= run_config.cluster.samplers
    assert samplers["min_workers"] < samplers["max_workers"]


@pytest.mark.parametrize("group", GROUPS)
def test_ray_start_takes_each_groups_parameters(group):
    flags = " ".join(f"--{key}={value}" for key, value in GROUPS[group]["rayStartParams"].items())
    resources = json.loads(parsed_by_ray_start(flags)["resources"])
    assert list(resources) == ([] if group == "head" else [group.removesuffix("s")])


def test_the_schedule_updates_the_trained_run_and_then_predicts(run_config):
    assert list(CALLS) == ["train", "update", "predict"]
    assert TEMPLATES["daily"]["spec"]["initContainers"] == [UPDATE]
    assert CALLS["update"]["run"] == CALLS["predict"]["run"] == run_config.out
    assert KINDS["CronJob"]["spec"]["concurrencyPolicy"] == "Forbid"


def test_the_s3_policy_lets_jobs_write_results_and_only_read_events():
    text = (INFRA / "s3-policy.json").read_text()
    IAMPolicyDocumentValidator(text).validate()

    def allowed(url):
        arn = url.replace("s3://", "arn:aws:s3:::")
        rules = [
            rule for rule in json.loads(text)["Statement"] if fnmatchcase(arn, rule["Resource"])
        ]
        return {action for rule in rules for action in rule["Action"]}

    for options in CALLS.values():
        for key in options.keys() & {"store", "out", "run"}:
            assert allowed(options[key]) >= {"s3:GetObject", "s3:PutObject", "s3:DeleteObject"}
        if "data.path" in options:
            assert allowed(options["data.path"]) == {"s3:GetObject"}


@pytest.mark.parametrize("pod", TEMPLATES)
def test_pods_are_unprivileged(pod):
    spec = TEMPLATES[pod]["spec"]
    user = spec["securityContext"]
    assert user["runAsNonRoot"]
    assert f"{user['runAsUser']}:{user['fsGroup']}" == instructions("USER")[-1] == "1000:1000"
    assert user["seccompProfile"] == {"type": "RuntimeDefault"}
    assert not spec.keys() & {"hostNetwork", "hostPID", "hostIPC"}
    sidecars = [CLUSTER["autoscalerOptions"]] if pod == "head" else []
    for container in containers(pod) + sidecars:
        assert container["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }
    default = KINDS["ServiceAccount"]["automountServiceAccountToken"]
    assert spec.get("automountServiceAccountToken", default) == (pod == "head")


@pytest.mark.parametrize("pod", [*GROUPS, "daily"])
def test_pods_that_read_the_store_have_its_account_and_room_for_its_index(pod):
    spec = TEMPLATES[pod]["spec"]
    assert spec["serviceAccountName"] == KINDS["ServiceAccount"]["metadata"]["name"]
    (volume,) = spec["volumes"]
    size = volume["ephemeral"]["volumeClaimTemplate"]["spec"]["resources"]["requests"]["storage"]
    assert int(size.removesuffix("Gi")) * 2**30 > 500e6 * (88 + 3 * 4 + 24) + 20e6 * 24
    for container in containers(pod):
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        for variable in ("XDG_CACHE_HOME", "TMPDIR"):
            assert Path(IMAGE_ENV[variable]).is_relative_to(mounts[volume["name"]])


def test_token_authentication_is_on(launcher):
    assert CLUSTER["authOptions"]["mode"] == launcher["auth_mode"] == "token"
    assert IMAGE_ENV["RAY_AUTH_MODE"] == "token"


def test_a_head_does_not_call_out(launcher):
    assert IMAGE_ENV["RAY_USAGE_STATS_ENABLED"] == "0"
    assert IMAGE_ENV["RAY_USAGE_STATS_REPORT_URL"] == "http://127.0.0.1:9/"
    assert f"echo '{{}}' > {IMAGE_ENV['HOME']}/ray_bootstrap_config.yaml" in instructions("RUN")
    for role in ("head", "worker"):
        assert parsed_by_ray_start(launcher[f"{role}_start_ray_commands"][-1])[
            "disable_usage_stats"
        ]
        assert not launcher[f"{role}_setup_commands"]


def test_no_pod_overrides_the_images_settings():
    for pod in TEMPLATES:
        for container in containers(pod):
            assert not IMAGE_ENV.keys() & {entry["name"] for entry in container.get("env", [])}


def test_only_the_operator_reaches_in_from_outside_the_namespace():
    kinds = sorted(document["kind"] for document in OBJECTS)
    assert kinds == ["CronJob", "Namespace", "NetworkPolicy", "RayJob", "ServiceAccount"]
    assert GROUPS["head"]["serviceType"] == "ClusterIP"
    assert not GROUPS["head"].keys() & {"enableIngress", "headService"}
    policy = KINDS["NetworkPolicy"]["spec"]
    assert policy["podSelector"] == {}
    inside, operator = policy["ingress"]
    assert inside == {"from": [{"podSelector": {}}]}
    # In one entry the two selectors must both match; in two, either would do.
    (peer,) = operator["from"]
    assert peer["namespaceSelector"]["matchLabels"]
    assert peer["podSelector"]["matchLabels"]
    assert [port["port"] for port in operator["ports"]] == [8265]


def test_the_launcher_file_fits_rays_schema_and_ec2s(launcher):
    validate_config(launcher)
    ec2 = botocore.session.get_session().get_service_model("ec2")
    for node in launcher["available_node_types"].values():
        request = node["node_config"] | {"MinCount": 1, "MaxCount": 1}
        request["SubnetId"] = request.pop("SubnetIds")[0]  # Ray's one key of its own
        validate_parameters(request, ec2.operation_model("RunInstances").input_shape)


def test_the_launcher_opens_nothing(launcher):
    head = parsed_by_ray_start(launcher["head_start_ray_commands"][-1])
    assert head["dashboard_host"] == "127.0.0.1"
    assert launcher["provider"]["use_internal_ips"]
    assert launcher["provider"]["key_pair"]["key_name"]
    for node in launcher["available_node_types"].values():
        machine = node["node_config"]
        assert machine["SecurityGroupIds"]
        assert machine["IamInstanceProfile"]
        assert machine["MetadataOptions"]["HttpTokens"] == "required"
        assert machine["BlockDeviceMappings"][0]["Ebs"]["Encrypted"]


def test_the_image_has_the_ray_that_kuberay_is_told_of():
    assert re.findall(r"ray==([\d.]+)", DOCKERFILE) == [CLUSTER["rayVersion"]]


def test_a_build_sees_only_the_package():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    rules = [line for line in lines if not line.startswith("#")]
    assert rules[0] == "*"
    admitted = {rule[1:] for rule in rules if rule.startswith("!")}
    assert admitted == {"README.md", "configs", "constraints.txt", "distgraph", "pyproject.toml"}


def test_no_file_holds_a_secret():
    secret = r"RAY_AUTH_TOKEN|AWS_SECRET|A[KS]IA[A-Z0-9]{16}|PRIVATE KEY|://\S+:\S+@|[0-9a-f]{32}"
    for file in filter(Path.is_file, INFRA.rglob("*")):
        assert not re.search(secret, file.read_text()), file


def test_the_daily_jobs_take_their_options():
    assert (
        validate(UpdateConfig, CALLS["update"]).run == validate(PredictConfig, CALLS["predict"]).run
    )


def test_the_image_installs_extras_that_exist():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    extras = re.search(r"\[(\w+(?:,\w+)+)\]", (INFRA / "Dockerfile").read_text())[1].split(",")
    assert set(extras) <= set(declared)
