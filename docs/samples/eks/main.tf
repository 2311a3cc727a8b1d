variable "batch_effect" {
  default = "NoSchedule"
}

module "eks" {
  source  = "terraform-aws-modules/eks/aws"
  version = "20.28.0"

  cluster_name = "shop"
  eks_managed_node_groups = {
    general = {}
    batch = {
      taints = [{ key = "dedicated", value = "batch", effect = var.batch_effect }]
    }
  }
}
