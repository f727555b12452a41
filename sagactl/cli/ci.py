"""Tells whether a CI runner has started this process."""

import os

# Most runners set the first. Azure Pipelines, Jenkins, TeamCity and CodeBuild have their own.
VARIABLES = (
    "CI",
    "GITHUB_ACTIONS",
    "GITLAB_CI",
    "TF_BUILD",
    "JENKINS_URL",
    "TEAMCITY_VERSION",
    "CODEBUILD_BUILD_ID",
)


def is_in_ci() -> bool:
    return any(os.environ.get(name, "").lower() not in ("", "0", "false") for name in VARIABLES)
