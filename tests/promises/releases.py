from tests.promises import release_7a88d9e, release_d5d86ae

RELEASES = {module.RELEASE.name: module.RELEASE for module in (release_d5d86ae, release_7a88d9e)}
