import lyakit


class Best(lyakit.RedshiftEstimator):
    name = "best"

    def estimate(self, s):
        pass
