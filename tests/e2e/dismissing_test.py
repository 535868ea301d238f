"""`avatar.dismiss`."""
from harness import SPACE, Case, main, sphere


class Dismissing(Case):
    def test_a_world_must_allow_it_and_it_undoes_no_removal(self):
        server = self.serve_with_tokens({"settings": {**SPACE, "avatar": {"shape": sphere(1)}},
                                         "prefabs": {"pair": {"bodies": [{"shape": sphere(1)}] * 2}}})
        admin, ann = server.connect(role="admin"), server.connect(role="player", sub="ann")
        self.assertEqual(ann.call("world.join", name="main", avatar=True)["avatar"], 1)
        ann.refused("forbidden", "avatar.dismiss")

        admin.call("world.set", avatar={"prefab": "pair", "dismissible": True})
        for avatar in (2, 4):
            ann.call("avatar.dismiss")
            self.assertEqual(admin.call("world.info")["bodies"], 0)
            self.assertEqual(ann.call("world.join", name="main", avatar=True)["avatar"], avatar)

        admin.call("body.remove", bodies=[4, 5])
        ann.call("avatar.dismiss")
        self.assertIsNone(ann.call("world.join", name="main", avatar=True)["avatar"])


if __name__ == "__main__":
    main()
